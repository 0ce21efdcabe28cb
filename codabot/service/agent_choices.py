"""A person's choice of agent, model and effort for one task. It is checked before anything is paid for."""

import re

from codabot.agents import registry
from codabot.config.agent_names import why_unknown
from codabot.loop import routing
from codabot.loop.repo import Repo
from codabot.service.service import Service
from codabot.tasks import events, rules
from codabot.tasks.agent_choice import MODEL_NAME, AgentChoice, why_no_effort
from codabot.tasks.agents import AGENT_LABELS, PACKAGED_AGENTS
from codabot.tasks.basics import AgentName
from codabot.tasks.errors import CodaError, Stale
from codabot.tasks.task import Task

LONGEST_MODEL = 200
_MODELS = {"claude": r"(claude-|opus|sonnet|haiku)", "codex": r"(gpt-|codex-|o\d)"}


def checked(
    service: Service, repo: Repo, agent: str, model: str, effort: str, usual: AgentName | None = None
) -> AgentChoice | None:
    """None if nothing was chosen. Without `agent`, the rest is for the `usual` one, or else for Work's."""
    agent, model, effort = agent.strip().lower(), model.strip(), effort.strip().lower()
    if not (agent or model or effort):
        return None
    settings, host = service.settings.agents, service.engine.host
    if agent and (why := why_unknown(agent, settings.acp)):
        raise _refusal(why)
    if model and not (len(model) <= LONGEST_MODEL and model.isprintable() and re.match(MODEL_NAME, model)):
        raise CodaError("That is not a model's name.", "Give one word, as the agent itself takes it.")
    # Workers come and go, so what they run is looked at only when the step starts.
    usable = (
        host.agents(repo.git)
        if host.runs_here
        else [*PACKAGED_AGENTS, *repo.settings.agents.routing.names, *settings.routing.names]
    )
    if not agent:
        routings = (settings.routing, repo.settings.agents.routing)
        volunteers = registry.volunteers(usable, settings, routings[1].names)
        agent = usual or routing.by_routing("work", routings, volunteers).agent
        _refuse_another_s_model(agent, model)
    if effort and (why := why_no_effort(effort, agent)):
        raise _refusal(why)
    if host.runs_here:
        routing.require_usable(agent, usable, settings, here=True)
    return AgentChoice(agent, model or None, effort or None)


def retry_with(
    service: Service, repo: Repo, task: Task, agent: str, model: str, effort: str, note: str
) -> events.TaskRetried:
    """The entry that gives a stuck task's next step to this agent."""
    if not task.is_stuck:
        raise Stale(f"{task.id} {rules.describe(task)}, and is neither blocked nor at a usage limit.")
    to_work = task.is_past_work and (bool(note and task.block) or task.stuck_role in (None, "work"))
    role = "work" if to_work else task.stuck_role or "work"
    before = task.choice_for(role)
    usual = before.agent if before else task.last_agents.get(role)
    if (chosen := checked(service, repo, agent, model, effort, usual)) is None:
        raise CodaError("No agent was named.", f"Use it as `retry {task.id} --agent NAME`.")
    if before and before.agent == chosen.agent:
        chosen = AgentChoice(chosen.agent, chosen.model or before.model, chosen.effort or before.effort)
    return events.TaskRetried(note=note, to_work=to_work, chosen=chosen, role=role)


def _refuse_another_s_model(agent: AgentName, model: str) -> None:
    owner = next((name for name, start in _MODELS.items() if re.match(start, model.lower())), agent)
    if owner != agent and agent in _MODELS:
        raise CodaError(
            f"`{model}` looks like a model for {AGENT_LABELS[owner]}, not for {AGENT_LABELS[agent]}.",
            f"Add `--agent {owner}`, or `--agent {agent}` if you do mean that.",
        )


def _refusal(why: str) -> CodaError:
    cause, _, fix = why.partition("; ")
    return CodaError(f"{cause[0].upper()}{cause[1:]}.", f"{fix[0].upper()}{fix[1:]}.")
