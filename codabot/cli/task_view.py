"""A task in the terminal: what its Slack card says, with commands in place of buttons."""

from collections.abc import Sequence

import click

from codabot.cli.terminal import printable, say
from codabot.loop.repo import Repo
from codabot.service import wording
from codabot.service.choices import Choice
from codabot.service.facts import Value
from codabot.service.service import Service
from codabot.service.view import TaskView, Tone
from codabot.tasks.workflows import Status

COLOURS: dict[Tone, str | None] = {
    "good": "green",
    "waiting": "yellow",
    "bad": "red",
    "going": "cyan",
    "merged": "magenta",
    "quiet": None,
}
OUTPUT_SHOWN = 2000


def print_task(repo: Repo, view: TaskView) -> None:
    click.secho(printable(view.task.title), bold=True)
    click.secho(view.headline, fg=COLOURS[view.tone], bold=True)
    for label, lines in _rows(repo, view):
        if text := "\n".join(filter(None, lines)):
            indented = printable(text).replace("\n", "\n" + " " * 12)
            click.echo(f"  {click.style(label.ljust(9), dim=True)} {indented}")
    for line in next_steps(view):
        say(f"  {line}", fg="cyan")


def print_waiting(views: Sequence[TaskView]) -> None:
    """Each task that waits for a person, with a command for each of its buttons."""
    say(f"\nWaiting for you ({len(views):,})", bold=True)
    for view in views:
        say(f"  {' '.join(view.task.title.split())}: {view.headline}")
        offered = [*view.choices, *(choice for conflict in view.conflicts for choice in conflict.choices)]
        for line in _aligned(_commands(offered)):
            say(f"    {line}", fg="cyan")


def print_outcomes(service: Service, views: Sequence[TaskView]) -> None:
    """A line for each task that landed, all about each of the others, and then the count."""
    landed = [view for view in views if view.landing == "landed"]
    for view in landed:
        task = view.task
        say(f"Landed on {task.base_branch}: {task.title} ({task.id})", fg=COLOURS["merged"])
        if task.delivery.landing and task.delivery.landing.resolution:
            say(f"  An agent resolved a conflict: codabot show {task.id} --resolution")
    for view in views:
        if view.landing != "landed":
            click.echo()
            print_task(service.repo(view.task.repo), view)
    states = [view.landing for view in views]
    tally = wording.batch(len(landed), states.count("waiting"), states.count("refused"))
    if tally and len(views) > 1:
        say(f"\n{tally}.", bold=True)


def next_steps(view: TaskView) -> list[str]:
    """A command for each of the task's buttons."""
    labels = _commands(view.all_choices)
    if view.has_diff:
        labels[f"codabot show {view.task.id} --diff"] = "View diff"
    lines = _aligned(labels)
    return [*lines, view.merge_command] if view.merge_command else lines


def _commands(choices: Sequence[Choice]) -> dict[str, str]:
    labels: dict[str, str] = {}
    for choice in choices:
        labels.setdefault(f"codabot {choice.command}", " ".join(choice.label.split()).rstrip("…"))
    return labels


def _aligned(labels: dict[str, str]) -> list[str]:
    width = max(map(len, labels), default=0)
    return [f"{command.ljust(width)}  # {label}" for command, label in labels.items()]


def _rows(repo: Repo, view: TaskView) -> list[tuple[str, list[str]]]:
    task = view.task
    rows = [("Task", [task.id]), ("Now", [view.progress.activity])]
    if task.status is Status.COMPLETED and view.phase not in view.headline:
        rows.append(("Status", ["Completed"]))
    elif task.status.capitalize() != view.phase:
        rows.append(("Status", [task.status.value]))
    if decision := task.decision:
        rows.append((decision.verdict.capitalize(), [f"by {decision.by.name}"]))
    rows.append(("Why", _situation(view)))
    for fact in view.facts:
        values = [_value(repo, view, value) for value in fact.values]
        if fact.kind == "warning":
            rows.append(("Careful", [f"{fact.label}: {', '.join(values)}"]))
        else:
            rows.append((fact.label, values))
    rows.append(("Findings", [f"{f.id}: {f.severity} {f.title} {f.location}" for f in view.open_findings]))
    rows += [("Conflict", [conflict.reason, *conflict.sides]) for conflict in view.conflicts]
    return [*rows, ("Cost", [wording.cost(view.usage)])]


def _situation(view: TaskView) -> list[str]:
    situation = view.situation
    if situation.routine:
        return []
    reason = "" if view.is_ready and view.headline.startswith(situation.reason) else situation.reason
    lines = [reason, situation.output[-OUTPUT_SHOWN:], situation.command or "", situation.advice]
    if situation.until:
        lines.append(f"It goes on by itself at {situation.until.astimezone():%a %H:%M}.")
    return lines + [f"{number}. {option}" for number, option in enumerate(situation.options, 1)]


def _value(repo: Repo, view: TaskView, value: Value) -> str:
    if value.artifact:
        return f"{value.text}: {repo.artifacts_of(view.task.id) / value.artifact}"
    if value.resolution:
        return f"{value.text}: codabot show {view.task.id} --resolution"
    if value.note:
        return f"{value.text} ({value.note})"
    return f"{value.text} {value.url}".strip()
