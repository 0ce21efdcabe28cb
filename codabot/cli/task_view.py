"""A task in the terminal: what its Slack card says, with commands in place of buttons."""

import click

from codabot.cli.terminal import printable, say
from codabot.loop.repo import Repo
from codabot.service import wording
from codabot.tasks.task import Task
from codabot.tasks.workflows import Status

COLOURS = {Status.REVIEW: "yellow", Status.BLOCKED: "red", Status.COMPLETED: "green"}


def print_task(repo: Repo, task: Task) -> None:
    progress = repo.progress(task.id)
    phase = click.style(wording.phase(task, progress), fg=COLOURS.get(task.status, "cyan"), bold=True)
    click.echo(f"{click.style(printable(task.title), bold=True)}\n{phase}")
    for label, value in {"Task": task.id, "Now": progress.activity, **_facts(task)}.items():
        if value:
            indented = printable(value).replace("\n", "\n" + " " * 12)
            click.echo(f"  {click.style(label.ljust(9), dim=True)} {indented}")
    for line in next_steps(task):
        say(f"  {line}", fg="cyan")


def _facts(task: Task) -> dict[str, str]:
    status = task.status.value * (task.status.capitalize() != wording.phase(task))
    facts = {"Status": status, "Branch": task.branch if task.plan else ""}
    if decision := task.decision:
        facts[decision.verdict.capitalize()] = ": ".join(
            filter(None, [f"by {decision.by.name}", decision.reason])
        )
    if task.plan and task.plan.notes:
        facts["Drew on"] = "\n".join(note.title for note in task.plan.notes)
    if task.change:
        facts |= {"Change": wording.diffstat(task.change), "Careful": ", ".join(task.change.sensitive)}
        facts["Careful"] = facts["Careful"] and f"edits test or CI configuration: {facts['Careful']}"
    if task.status is Status.COMPLETED and task.change:
        found = [f"{f.severity} {f.title} {f.location}" for f in task.review.findings if f.state == "open"]
        facts |= {
            "Checks": wording.checks(task.review.checks),
            "Review": "\n".join([wording.findings(task), *found]),
        }
    if task.lesson:
        facts["Note"] = task.lesson.note.path if task.lesson.note else f"none. {task.lesson.skipped}"
    if task.block:
        facts["Why"] = "\n".join(filter(None, [task.block.reason, task.block.detail[-2000:], task.block.fix]))
    if task.wait:
        facts["Why"] = _waiting_for(task)
    facts["Mode"] = wording.QUICK * task.quick
    facts["Base"] = f"{task.base_branch} as last fetched: the remote could not be reached" * task.offline
    return facts | {
        "Issue": f"{task.tracker.issue.key} {task.tracker.issue.url}" if task.tracker.issue else "",
        "Review at": task.delivery.pull_request.url if task.delivery.pull_request else "",
        "Trouble": task.delivery.pull_request.trouble
        if task.delivery.pull_request and not task.delivery.merged
        else "",
        "Cost": wording.cost(task.usage),
    }


def _waiting_for(task: Task) -> str:
    assert task.wait is not None
    lines = [task.wait.reason]
    if task.wait.until:
        lines.append(f"It goes on by itself at {task.wait.until.astimezone():%a %H:%M}.")
    if question := task.wait.question:
        lines += [question.text, question.command or ""]
        lines += [f"{number}. {option}" for number, option in enumerate(question.options, 1)]
    return "\n".join(filter(None, lines))


def next_steps(task: Task) -> list[str]:
    if task.status is Status.REVIEW:
        return [
            f"codabot approve {task.id}",
            f"codabot revise {task.id} TEXT",
            f"codabot reject {task.id} [WHY]",
        ]
    if task.wait and task.wait.question:
        return [f"codabot answer {task.id} {'once|task|deny' if task.wait.question.tool else 'TEXT'}"]
    if task.block or task.wait or task.needs_person:
        skip = [f"codabot retry {task.id} --skip"] * bool(task.block and task.block.skippable)
        return [f"codabot retry {task.id} [NOTE]", *skip]
    if task.status is Status.COMPLETED and task.change and not task.delivery.merged:
        return [f"codabot show {task.id} --diff", *[f"git merge {task.branch}"] * (not task.delivery.ship)]
    return []
