"""Verbs that decide what becomes of a task, which are made from the actions, or of the queue."""

from collections.abc import Callable, Sequence
from typing import Any

from codabot.loop.repo import Repo
from codabot.service import wording
from codabot.service.actions import ACTIONS, Action, State
from codabot.service.verbs.verb import ID, VERBS, Call, Param, Reply, Verb, verb
from codabot.state import queries
from codabot.tasks.errors import CodaError
from codabot.tasks.task import Task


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


def _for_several(
    name: str, *more: Param, required: bool, about_ids: str = ""
) -> Callable[[Callable[..., Reply]], Verb]:
    """Replace an action's verb by one that takes several tasks. Its help and its flags stay."""

    def register(function: Callable[..., Reply]) -> Verb:
        single = VERBS[name]
        ids = Param("ID", "words", f"The tasks: any unique part of each id.{about_ids}", required)
        flags = [param for param in single.params if not param.positional]
        VERBS[name] = Verb(name, single.help, function, [ids, *more, *flags], right="approve")
        return VERBS[name]

    return register


def _named(call: Call, ids: str) -> list[tuple[Repo, Task]]:
    """Each task once. A wrong id is reported before anything is done."""
    return list({task.reference: (repo, task) for repo, task in map(call.find, ids.split())}.values())


@_for_several("approve", required=True, about_ids=" `ID@2` approves only revision 2 of that plan.")
def approve(call: Call, id_: str, land: bool, tonight: bool) -> Reply:
    from codabot.service import approvals

    plans = approvals.named(call.service, id_.split(), call.repo_name)
    outcome = approvals.approve(call.service, call.actor, plans, land=land, tonight=tonight)
    if not outcome.approved:
        raise outcome.refused[0][1] if len(plans) == 1 else CodaError(outcome.refusals)
    said = ACTIONS["approve_and_land" if land else "approve"].outcome
    if len(plans) == 1:
        return Reply(said(outcome.approved[0]), moved=outcome.approved[0])
    lines = (f"{said(task)} That is revision {task.plan.revision}." for task in outcome.approved if task.plan)
    return Reply(
        "\n".join(lines), batch=outcome.approved, footer=outcome.refusals, failed=bool(outcome.refused)
    )


@_for_several("land", Param("all", "flag", "Land every verified task, oldest first."), required=False)
def land(call: Call, id_: str, all_: bool, anyway: bool) -> Reply:
    from codabot.service import landing

    if all_ == bool(id_):
        raise CodaError("`land` takes either ids or `--all`.", f"Use it as `{VERBS['land'].usage}`.")
    if all_ and anyway:
        raise CodaError("A task that isn't ready lands only by name.", "Use `land ID --anyway`.")
    if all_:
        carried = [task for repo in call.repos for task in queries.in_landing_queue(repo.tasks)]
        wishes = landing.ready_to_land(call.repos)
    else:
        carried = []
        wishes = [
            landing.Wish(repo, task, repo.git.tip(task.branch) or "") for repo, task in _named(call, id_)
        ]
    try:
        queued = landing.land(call.service, call.actor, wishes, anyway=anyway)
    except landing.NeedsConfirmation:
        doubts = {wish.task.id: landing.what_is_wrong(wish.repo, wish.task) for wish in wishes}
        told = "\n".join(f"{task_id} is not ready to land. {why}" for task_id, why in doubts.items() if why)
        if all_ or call.confirm is None:
            raise
        if not call.confirm(f"{told}\nLand anyway?"):
            raise CodaError("Nothing was queued.") from None
        queued = landing.land(call.service, call.actor, wishes, anyway=True)
    return Reply(_queued(queued, carried), batch=[*carried, *queued])


def _queued(queued: Sequence[Task], carried: Sequence[Task]) -> str:
    if queued:
        return f"Queued {queued[0].id if len(queued) == 1 else wording.count(len(queued), 'task')} to land."
    if carried:
        return f"The landing queue goes on with {wording.count(len(carried), 'task')}."
    return "No task is ready to land. `status` says why."


@verb("pause", needs_repo=False)
def pause(call: Call) -> Reply:
    """Start and land no more tasks for now. Tasks that are running go on."""
    call.service.paused = True
    return Reply(f"{wording.PAUSED} until `resume`.")


@verb("resume", needs_repo=False)
def resume(call: Call) -> Reply:
    """Start and land tasks again, after `pause`."""
    call.service.paused = False
    return Reply("The queue is running.")
