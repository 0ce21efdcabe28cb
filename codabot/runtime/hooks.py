"""Runs the user's own commands on events."""

import contextlib
import difflib
import logging
from collections.abc import Iterable

import msgspec

from codabot.config.secrets import redact, redact_values
from codabot.git.worktree import remove_tree
from codabot.loop.repo import Repo
from codabot.runner import process
from codabot.runner.process import Command, Watch
from codabot.runtime.event_cursor import EventCursor
from codabot.runtime.faults import contained
from codabot.runtime.jobs import Jobs
from codabot.service import bot_status
from codabot.service.service import Service
from codabot.state.disk import private_dir
from codabot.tasks import events
from codabot.tasks.basics import CODABOT
from codabot.tasks.entry import Entry
from codabot.tasks.errors import CodaError
from codabot.tasks.events import EVENTS

log = logging.getLogger(__name__)
SECONDS = 60


class _Exiting(Exception):
    """The bot is stopping. The hook is left running, and the next bot follows it to its end."""


def attach(service: Service, jobs: Jobs) -> None:
    cursor = EventCursor(service, "hooks")

    def watch() -> bool:
        if jobs.stopping.is_set():
            raise _Exiting
        return False

    def run_hooks() -> None:
        if bot_status.trouble("hooks", mistake := _misnamed(service.settings.hooks)) and mistake:
            log.warning("%s", mistake)
        for repo in service.repos:
            with (
                contained(f"hooks {repo.key}", f"{repo.name}'s hooks are held up."),
                contextlib.suppress(_Exiting),
            ):
                for entry in cursor.new_in(repo):
                    hooks = service.settings.hooks
                    if commands := [*hooks.get(entry.type, []), *hooks.get("*", [])]:
                        _run_all(repo, entry, commands, watch)

    jobs.every(300, run_hooks, on_change=True)


def _misnamed(names: Iterable[str]) -> str | None:
    for name in names:
        if name not in (*EVENTS, "*"):
            close = difflib.get_close_matches(name.lower(), EVENTS, n=1)
            hint = f"Did you mean `{close[0]}`?" if close else "`codabot events` shows their types."
            return f"`hooks` names `{name}`, which is no event. {hint}"
    return None


def _run_all(repo: Repo, entry: Entry, commands: list[str], watch: Watch) -> None:
    """Run an entry's hooks. Their folders stay until all have ended, so that a restart repeats none."""
    task, runs = repo.tasks.get(entry.task), repo.folder / "hooks" / str(entry.id)
    event = {"event_type": entry.type, "timestamp": entry.at, "source": entry.by.source, "by": entry.by.name}
    event |= {"repo": str(repo.root), "plan_id": task.id, "title": task.title, "branch": task.branch}
    stdin = msgspec.json.encode(redact_values(event | {"payload": entry.data})) + b"\n"
    for number, command in enumerate(commands):
        watch()
        if not (folder := runs / str(number)).exists():
            (private_dir(folder) / "stdin").write_bytes(stdin)
        launch = Command(["/bin/sh", "-c", command], str(repo.root), SECONDS, one_stream=True)
        try:
            ended = process.run(folder, lambda: (launch, {"CODA_TASK_ID": task.id}), watch)  # noqa: B023
        except CodaError as error:
            _report(repo, entry, command, "not started", error.cause)
            continue
        if not ended.ok:
            how = f"exit code {ended.code}" if ended.ended == "exited" else ended.ended
            _report(repo, entry, command, how, process.tail(folder / "stdout", 500))
    remove_tree(runs)


def _report(repo: Repo, entry: Entry, command: str, how: str, output: str) -> None:
    text = redact(f"The hook `{command}` failed on {entry.type} ({how}). {output}").strip()
    log.warning("%s", text, extra={"task": entry.task})
    told = any(e.data.get("hook") == redact(command) for e in repo.tasks.entries(entry.task))
    if not told:  # once for a task, or a hook on `*` would report its own report
        repo.tasks.append(entry.task, events.Notice(text=text, hook=redact(command)), CODABOT)
