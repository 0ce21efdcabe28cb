"""What the queue works with, and the checks that it runs."""

import hashlib
from dataclasses import dataclass, replace

from codabot.git.worktree import remove_tree
from codabot.loop import check_selection, clean_run, git_hooks, trees, verdict
from codabot.loop.context import Detached, LoopContext, StepContext
from codabot.loop.repo import Repo
from codabot.loop.shell import Outcome
from codabot.runner import process
from codabot.state.disk import private_dir, write_whole
from codabot.tasks.errors import CodaError
from codabot.tasks.records import Progress
from codabot.tasks.task import Task

REMEMBERED_PASSES = 200


@dataclass(frozen=True)
class Failure:
    """Why a commit can't become the base. `commands` are the checks that were run."""

    command: str
    output: str
    commands: list[str]


class QueueContext(StepContext):
    """Lets the queue run checks as a task does. It has the settings of the first task, and runs of its own.

    Its runs are numbered by a round, which lasts until the queue comes to rest. So a restart within a round
    re-attaches to a running check, and repeats none that has ended.
    """

    def __init__(self, engine: LoopContext, repo: Repo, first: Task) -> None:
        self.folder = private_dir(repo.folder / "landing")
        super().__init__(engine, repo, replace(first, id=trees.QUEUE, step_position=_round(repo)))
        self.checked: list[str] = []
        """The tasks that are being checked, whose cards show what the queue is doing."""
        self.runs = 0
        """How often the checks were asked for."""

    def doing(self, activity: str) -> None:
        for task_id in self.checked:
            self.repo.report(task_id, Progress(activity))

    def should_stop(self) -> bool:
        if self.engine.exiting.is_set() and not self.engine.stop_agents_on_exit:
            raise Detached
        return self.engine.exiting.is_set()

    def check(self, base: str, commit: str, own_files: list[str], label: str = "landing") -> Failure | None:
        """Run the checks that apply between two commits. A pass is remembered, by the files and settings."""
        selection = check_selection.select(self.git, self.settings, base, commit, own_files=own_files)
        return self.run(base, commit, selection.commands, label)

    def run(self, base: str, commit: str, commands: list[str], label: str = "landing") -> Failure | None:
        key = repr((self.git.resolve(f"{commit}^{{tree}}"), verdict.recipe(self.settings), commands))
        passed = self.folder / "passed" / hashlib.sha256(key.encode()).hexdigest()[:24]
        if not commands or passed.exists():
            return None
        self.task, self.runs = replace(self.task, base_sha=base), self.runs + 1
        result = clean_run.run(self, label, commit, commands, alone=True)
        failed: Outcome | None = result.setup_failure or next((o for o in result.outcomes if not o.ok), None)
        if failed:
            return Failure(git_hooks.name_of(failed.command), failed.output, commands)
        if result.doubts:
            raise CodaError(*result.doubts[:1])
        write_whole(passed, b"")
        return None


def end_round(engine: LoopContext, repo: Repo) -> None:
    """Forget the round's failures, since what they depended on outside the repo may have been fixed."""
    runs = repo.runs_of(trees.QUEUE)
    if not any(runs.glob("*/")):
        return
    for folder in process.unfinished(runs):
        engine.host.stop(folder)
    trees.give_back(repo, trees.QUEUE)
    write_whole(repo.folder / "landing" / "round", str(_round(repo) + 1).encode())
    for path in runs.iterdir():
        if path.name[0].isdigit():
            remove_tree(path)
    passes = sorted((repo.folder / "landing").glob("passed/*"), key=lambda file: file.stat().st_mtime)
    for file in passes[:-REMEMBERED_PASSES]:
        file.unlink()


def _round(repo: Repo) -> int:
    file = repo.folder / "landing" / "round"
    return int(file.read_text()) if file.exists() else 1
