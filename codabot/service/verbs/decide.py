"""Verbs that decide what becomes of a task, which are made from the actions, or of the queue."""

from collections.abc import Sequence
from typing import Any

from codabot.service.actions import ACTIONS, Action, State
from codabot.service.verbs.verb import ID, VERBS, Call, Param, Reply, Verb, verb
from codabot.tasks.errors import CodaError


def verb_for(name: str) -> Verb:
    """The verb of the actions that share this name. The first of them that has help describes it."""
    actions = [action for action in ACTIONS.values() if action.verb == name]
    main = next(action for action in actions if action.help)
    flags = {
        action.name: Param(action.selector.removeprefix("--"), "flag", action.help)
        for action in actions
        if action.selector.startswith("--")
    }
    taken = main.argument
    argument = Param(taken.name, taken.kind, taken.help, taken.required) if taken else None

    def run(call: Call, id_: str, **values: Any) -> Reply:
        from codabot.service.decisions import TaskActions

        repo, task = call.find(id_)
        text = values[argument.dest] if argument else ""
        flagged = [ACTIONS[action] for action, flag in flags.items() if values[flag.dest]]
        if len(flagged) > 1 or (main.selector and not flagged):
            listed = " or ".join(f"`--{flag.name}`" for flag in flags.values())
            raise CodaError(f"`{name}` takes exactly one of {listed}.", f"Use it as `{made.usage}`.")
        action = flagged[0] if flagged else _by_word(actions, State(task), text) or main
        moved = action.perform(TaskActions(call.service, call.actor, repo, task), text)
        return Reply(action.outcome(moved), moved=moved)

    made = Verb(name, main.help, run, [ID, *flags.values(), *filter(None, [argument])])
    return made


def _by_word(actions: Sequence[Action], state: State, text: str) -> Action | None:
    """While actions that a fixed word selects are offered, the text has to be one of those words."""
    by_word = {a.selector: a for a in actions if a.selector and not a.selector.startswith("--")}
    if not (offered := [f"`{word}`" for word, action in by_word.items() if action.offers(state)]):
        return None
    if action := by_word.get(text.strip().lower()):
        return action
    words = " or ".join(filter(None, [", ".join(offered[:-1]), offered[-1]]))
    raise CodaError("The agent is asking for permission.", f"Answer {words}.")


VERBS.update({action.verb: verb_for(action.verb) for action in ACTIONS.values()})


@verb("pause", needs_repo=False)
def pause(call: Call) -> Reply:
    """Hold the queue. Tasks that are running go on."""
    call.service.paused = True
    return Reply("The queue is paused: running tasks go on, and nothing else starts until `resume`.")


@verb("resume", needs_repo=False)
def resume(call: Call) -> Reply:
    """Let the queue run again."""
    call.service.paused = False
    return Reply("The queue is running.")
