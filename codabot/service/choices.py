"""The buttons that a task has now, and what happens when one is pressed. `actions` declares them."""

from dataclasses import dataclass

from codabot.service import access
from codabot.service.actions import ACTIONS, Action, Confirmation, Offer, Place, State, Style
from codabot.service.service import Service
from codabot.tasks import rules
from codabot.tasks.basics import Actor
from codabot.tasks.errors import Stale
from codabot.tasks.task import Task


@dataclass(frozen=True)
class Choice:
    """A button. With a `prompt`, the surface first asks for text, which becomes the `argument`.

    `command` does the same after `codabot` or `/coda`.
    """

    name: str
    label: str
    style: Style | None = None
    prompt: str | None = None
    argument: str = ""
    command: str = ""
    optional_prompt: str | None = None
    confirm: Confirmation | None = None
    place: Place = "task"
    approves_plan: bool = False


def every(state: State) -> list[Choice]:
    """All of a task's buttons, wherever each is shown."""
    return [
        _choice(action, offer, state.task) for action in ACTIONS.values() for offer in action.offers(state)
    ]


def offered(task: Task) -> list[Choice]:
    """The task's own buttons, without those that depend on its verdict, its repo or quiet hours."""
    return [choice for choice in every(State(task)) if choice.place == "task"]


def for_conflict(task: Task, conflict: int) -> list[Choice]:
    """There are none once the conflict is settled, or a newer one has taken its place."""
    return [c for c in every(State(task)) if c.place == "conflict" and c.argument == str(conflict)]


def action_for(service: Service, actor: Actor, task: Task, name: str, seen: int) -> Action:
    """The action of a button that was drawn at the `state_position` `seen`, if it still applies."""
    if (action := ACTIONS.get(name)) is None:
        raise Stale("That button is from another version of codabot.", f"See `status {task.id}`.")
    if not action.in_any_state and task.state_position != seen:
        raise rules.moved_on(task)
    access.require(service, actor, action.right)
    return action


def choose(service: Service, actor: Actor, reference: str, name: str, seen: int, argument: str = "") -> Task:
    """Press a button."""
    from codabot.service.decisions import TaskActions

    access.require(service, actor)
    repo, task = service.get(reference)
    action = action_for(service, actor, task, name, seen)
    return action.perform(TaskActions(service, actor, repo, task), argument)


def _choice(action: Action, offer: Offer, task: Task) -> Choice:
    typed = offer.argument if offer.typed is None else offer.typed
    if action.argument and not typed:
        typed = action.argument.name if action.argument.required else f"[{action.argument.name}]"
    return Choice(
        name=action.name,
        label=offer.label or action.label,
        style=action.style,
        prompt=offer.prompt or action.prompt,
        argument=offer.argument,
        command=" ".join(filter(None, [action.verb, task.id, action.selector, typed])),
        optional_prompt=action.optional_prompt,
        confirm=offer.confirm or action.confirm,
        place=action.place,
        approves_plan=action.approves_plan,
    )
