"""`retry`, with the options that choose another agent."""

from dataclasses import replace
from typing import Any

from codabot.service.verbs.verb import VERBS, Call, Param, Reply
from codabot.tasks.errors import CodaError

_PLAIN = VERBS["retry"]
_OPTIONS = (
    Param("agent", "option", "Give the step that it stopped at to this agent."),
    Param("model", "option", "Ask that agent for this model."),
    Param("effort", "option", "Ask it for this effort, such as low, medium or high."),
)


def _retry(call: Call, agent: str | None, model: str | None, effort: str | None, **values: Any) -> Reply:
    if not (agent or model or effort):
        return _PLAIN.function(call, agent=False, **values)
    from codabot.service.actions import ACTIONS
    from codabot.service.decisions import TaskActions

    if values["skip"]:
        raise CodaError(
            "`--skip` runs no agent for this step.", "Leave out either that or the choice of agent."
        )
    decide = TaskActions(call.service, call.actor, *call.find(values["id_"]))
    moved = decide.retry_with(agent or "", model or "", effort or "", values["note"])
    return Reply(ACTIONS["retry_with"].outcome(moved), moved=moved)


_KEPT = [param for param in _PLAIN.params if param.name != "agent"]
VERBS["retry"] = replace(_PLAIN, function=_retry, params=[*_KEPT[:-1], *_OPTIONS, _KEPT[-1]])
