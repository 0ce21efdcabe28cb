"""Runs the user's own commands on events."""

import logging

import msgspec

from codabot.config.secrets import redact
from codabot.git.worktree import remove_tree
from codabot.loop.repo import Repo
from codabot.model import CODABOT, Entry
from codabot.runner import process
from codabot.runner.process import Command
from codabot.service.feed import Feed
from codabot.service.jobs import Jobs
from codabot.service.service import Service
from codabot.state.disk import private_dir

log = logging.getLogger(__name__)
SECONDS = 60


def attach(service: Service, jobs: Jobs) -> None:
    feed = Feed(service, "hooks")

    def run_hooks() -> None:
        for repo, entry in feed:
            hooks = service.settings.hooks
            for number, command in enumerate([*hooks.get(entry.type, []), *hooks.get("*", [])]):
                _run(repo, entry, number, command)

    jobs.every(300, run_hooks, on_change=True)


def _run(repo: Repo, entry: Entry, number: int, command: str) -> None:
    task = repo.tasks.get(entry.task)
    event = {"event_type": entry.type, "timestamp": entry.at, "source": entry.by.source, "by": entry.by.name}
    event |= {"repo": str(repo.root), "plan_id": task.id, "title": task.title, "branch": task.branch}
    folder = private_dir(repo.folder / "hooks" / f"{entry.id}-{number}")
    (folder / "stdin").write_text(
        redact(msgspec.json.encode(event | {"payload": entry.data}).decode()) + "\n"
    )
    launch = Command(["/bin/sh", "-c", command], str(repo.root), SECONDS, one_stream=True)
    ended = process.run(folder, lambda: (launch, {"CODA_TASK_ID": task.id}), lambda: False)
    if not ended.ok:
        how = f"exit code {ended.code}" if ended.ended == "exited" else ended.ended
        text = redact(
            f"The hook `{command}` failed on {entry.type} ({how}). {process.tail(folder / 'stdout', 500)}"
        )
        log.warning("%s", text, extra={"task": task.id})
        told = any(e.data.get("hook") == redact(command) for e in repo.tasks.entries(task.id))
        if not told:  # once for a task, or a hook on `*` would report its own report
            repo.tasks.append(task.id, "notice", CODABOT, text=text.strip(), hook=redact(command))
    remove_tree(folder)
