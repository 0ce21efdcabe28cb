"""A worktree that `git worktree list` doesn't show, for trees that codabot keeps between tasks."""

import os
from pathlib import Path

from codabot.git.worktree import Worktree, remove_tree
from codabot.state.disk import private_dir


class UnlistedWorktree(Worktree):
    """Its git directory lies beside it, and names the repo's in a `commondir` file. It is always detached."""

    @property
    def directory(self) -> Path:
        return self.path.with_name(f".{self.path.name}.admin")

    def open(self, commit: str, branch: str | None = None) -> None:
        assert branch is None
        self.remove()
        private_dir(self.path)
        (private_dir(self.directory) / "commondir").write_bytes(os.fsencode(f"{self.repository.directory}\n"))
        self.set_head(commit)
        self._take_checkouts_config()
        self.git("read-tree", "--reset", "-u", commit)
        self.mark("open")

    def set_head(self, commit: str) -> None:
        """Move HEAD alone, and make the `.git` file anew."""
        (self.directory / "HEAD").write_text(f"{commit}\n")
        (self.path / ".git").write_bytes(os.fsencode(f"gitdir: {self.directory}\n"))

    def remove(self) -> None:
        remove_tree(self.directory)
        super().remove()

    def _resolve(self, own_ref: str) -> str | None:
        file = self.directory / own_ref
        return file.read_text().strip() if file.is_file() else None
