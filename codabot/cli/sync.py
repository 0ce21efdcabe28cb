"""`codabot sync`."""

import sys
from contextlib import nullcontext, redirect_stdout
from dataclasses import asdict
from typing import TYPE_CHECKING

import click

from codabot.cli import terminal
from codabot.cli.verbs import open_service
from codabot.service.service import Service
from codabot.tasks.errors import CodaError
from codabot.tasks.workflows import Status, Step

if TYPE_CHECKING:
    from codabot.trackers.sync_record import Line


@click.command()
@click.option("--dry-run", is_flag=True, help="Only show what would change.")
@click.option(
    "--keep", type=(click.Choice(["coda", "tracker"], case_sensitive=False), str), metavar="coda|tracker ID",
    help="First resolve this task's conflicts in favour of one side.",
)  # fmt: skip
@terminal.json_option
@terminal.repo_option
def sync(dry_run: bool, keep: tuple[str, str] | None, as_json: bool) -> None:
    """Sync the repo's tasks with Jira or Linear now.

    The running bot does this by itself. With no bot, issues that become plans are planned in the foreground.
    """
    from codabot.trackers.poller import sync_all

    service = open_service()
    repo = service.repo()
    if (settings := repo.settings.tracker) is None:
        fix = "Add `tracker: {kind: linear, project: ENG}` to .coda/config.yaml, with your kind and key."
        raise CodaError("This repo has no tracker.", fix)
    if keep and dry_run:
        raise click.UsageError("--keep changes a task, so it doesn't go with --dry-run.")
    if keep:
        _settle(service, *keep)
    report: list[Line] = []
    try:
        sync_all(service, repo, settings, report, dry_run=dry_run)
    except CodaError:
        if report:
            _show(report, dry_run, as_json)
        raise
    _show(report, dry_run, as_json)
    if not dry_run:
        with redirect_stdout(sys.stderr) if as_json else nullcontext():
            _follow_up(service, report)
    if any(line.side == "problem" for line in report):
        raise click.exceptions.Exit(1)


def _settle(service: Service, side: str, reference: str) -> None:
    from codabot.service.decisions import TaskActions

    repo, task = service.find(reference)
    if not (
        asked := [c for c in task.tracker.sync.conflicts.values() if c.keep is None]
        if task.tracker.sync
        else []
    ):
        raise CodaError(f"{task.id} has no open conflict.", "`codabot sync` lists any.")
    for conflict in asked:
        TaskActions(service, service.local_actor(), repo, task).keep(side, str(conflict.id))


def _show(report: list["Line"], dry_run: bool, as_json: bool) -> None:
    rows = [asdict(line) | {"what": terminal.printable(line.what)} for line in report]
    if as_json:
        terminal.print_json(rows)
    elif not rows:
        terminal.say("Everything is in step.")
    else:
        terminal.print_table(rows, ["task", "issue", "side", "what"])
        if any(line.side == "conflict" for line in report):
            terminal.say("Resolve a conflict with `codabot sync --keep coda|tracker ID`.")
        if dry_run:
            terminal.say("This was a dry run: nothing was changed.")


def _follow_up(service: Service, report: list["Line"]) -> None:
    """Plan the tasks that the sync imported, and clean up those that it cancelled."""
    from codabot.cli.foreground import run_in_foreground

    repo = service.repo()
    for task_id in dict.fromkeys(line.task for line in report if line.side == "codabot"):
        task = repo.tasks.get(task_id)
        if (task.status is Status.DRAFT and task.position == 1) or task.step is Step.RELEASE:
            run_in_foreground(service, task)
