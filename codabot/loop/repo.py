"""One served repo: its git data, journals, knowledge and settings, and where its files live."""

import contextlib
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from codabot.config import paths
from codabot.config.files import LiveFile
from codabot.config.knowledge import KnowledgeSettings
from codabot.config.settings import RepoSettings
from codabot.git.repository import Repository
from codabot.loop.repo_key import claim_key
from codabot.state import docs_schema, schema
from codabot.state.database import SharedDatabase
from codabot.state.disk import private_dir
from codabot.state.projection import run_folder
from codabot.state.tasks import Tasks
from codabot.state.wakeup import WakeupPipe
from codabot.tasks.records import Progress
from codabot.tasks.task import Task

if TYPE_CHECKING:
    from codabot.knowledge.index import Index


class Repo:
    def __init__(self, git: Repository, wakeup: WakeupPipe) -> None:
        self.git = git
        self.root = git.root
        self.name = git.root.name
        self.key = claim_key(git)
        self.folder = private_dir(paths.repo_state_dir(self.key))
        self.unmerged_notes = self.folder / "unmerged"
        self.attachments = self.folder / "attachments"
        self.settings_file = LiveFile(paths.repo_settings_file(git.root), RepoSettings)
        git.uses_pull_requests = lambda: self.settings.pull_request
        git.hide("/.coda/state.db*")
        self.database = SharedDatabase(
            git.root / ".coda" / "state.db",
            [schema.SCHEMA, docs_schema.SCHEMA],
            self.folder / "db.lock",
            schema.FORMAT,
            within=git.root,
        )
        self.tasks = Tasks(self.key, self.folder, self.database, wakeup.ring)

    @property
    def settings(self) -> RepoSettings:
        return self.settings_file.get()

    @cached_property
    def index(self) -> "Index":
        from codabot.knowledge.index import Index

        return Index(self.root, self.database, lambda: self.settings.knowledge, self.unmerged_notes)

    def worktree_path(self, task_id: str) -> Path:
        return self.folder / "worktrees" / task_id

    def artifacts_of(self, task_id: str) -> Path:
        return self.folder / "artifacts" / task_id

    def kept_files_of(self, task_id: str) -> Path:
        return self.folder / "kept" / task_id

    def runs_of(self, task_id: str) -> Path:
        return self.tasks.runs / task_id

    def run_folder(self, run_id: str) -> Path:
        return run_folder(self.tasks.runs, run_id)

    def plan_path(self, task_id: str, *, completed: bool = False) -> str:
        return f"{self.settings.knowledge.plans}/{'completed' if completed else 'active'}/{task_id}.md"

    def plan_paths(self, task: Task) -> tuple[str, str]:
        """Where a task's plan lies while it is active, and once it is completed."""
        folder = self._plans_folder(task)
        return f"{folder}/active/{task.id}.md", f"{folder}/completed/{task.id}.md"

    def generated_paths(self, task: Task) -> list[str]:
        """The files on a task's branch that codabot wrote, as against the change itself."""
        of_parts = (f"{self._plans_folder(task)}/completed/{part}.md" for part in task.stack.parts)
        return [*self.own_paths(task), *of_parts]

    def own_paths(self, task: Task) -> list[str]:
        """Those of them that it wrote for this very task, and not for one of its parts."""
        files = [*self.plan_paths(task), *task.documents]
        if task.adopted and (task.adopted.path or "").startswith(f"{self._plans_folder(task)}/"):
            files.append(str(task.adopted.path))
        return list(dict.fromkeys([*files, *(task.lesson.files if task.lesson else ())]))

    def _plans_folder(self, task: Task) -> str:
        if task.settings is None:
            return self.settings.knowledge.plans
        return KnowledgeSettings(**task.settings.values.get("knowledge", {})).plans

    def progress(self, task_id: str) -> Progress:
        try:
            return msgspec.json.decode((self.runs_of(task_id) / "progress.json").read_bytes(), type=Progress)
        except (FileNotFoundError, msgspec.DecodeError):
            return Progress()

    def report(self, task_id: str, progress: Progress) -> None:
        if progress != self.progress(task_id):
            with contextlib.suppress(OSError):  # a full disk is no reason to disturb a run
                scratch = private_dir(self.runs_of(task_id)) / ".progress"
                scratch.write_bytes(msgspec.json.encode(progress))
                scratch.replace(scratch.with_name("progress.json"))
