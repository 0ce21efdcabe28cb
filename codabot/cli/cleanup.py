"""`codabot rebuild` and `codabot clean`."""

from datetime import timedelta

import click

from codabot.cli import terminal
from codabot.cli.verbs import open_service
from codabot.config.values import parse_duration
from codabot.service import wording
from codabot.state import queries
from codabot.tasks.basics import utcnow


@click.command()
@terminal.repo_option
def rebuild() -> None:
    """Make `state.db` again from the journals and the repo's files."""
    from codabot.service.plan_discovery import find_plans

    service = open_service()
    service.store.set_aside_if_damaged()
    repo = service.repo()
    repo.tasks.rebuild()
    found = find_plans(repo)
    repo.index.refresh()
    damaged = repo.tasks.damaged()
    tasks = wording.count(len(queries.ids_containing(repo.tasks, "")) - len(damaged), "task")
    terminal.say(f"Rebuilt {repo.database.path}: {tasks}, {found} of them newly found in the repo's plans.")
    for problem in damaged.values():
        terminal.say(problem, stderr=True, fg="yellow")


@click.command()
@click.option(
    "--keep", default="30d", show_default=True, type=parse_duration, metavar="TIME",
    help="Keep the runs of tasks that ended more recently than this.",
)  # fmt: skip
@click.option("--dry-run", is_flag=True, help="Only say what would be removed.")
@terminal.repo_option
def clean(keep: timedelta, dry_run: bool) -> None:
    """Remove old runs and merged branches. Unmerged work is never touched."""
    from codabot.service import cleanup

    service = open_service()
    seconds = service.settings.time_limits.git.total_seconds()
    lines = list(cleanup.clean(service.repo(), utcnow(), keep, seconds, dry_run=dry_run))
    terminal.say("\n".join(lines) or "There is nothing to clean.")
