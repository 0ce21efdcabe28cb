"""A tree for a commit that nobody has vouched for. It gets the commit's own files, and nothing else."""

import os
from dataclasses import replace
from pathlib import Path

from codabot.git.command import Git
from codabot.git.config import GitConfig
from codabot.git.folders import remove_tree
from codabot.git.unlisted_worktree import UnlistedWorktree

_NO_FILTER = ("clean=", "smudge=", "process=", "required=false")


class UntrustedWorktree(UnlistedWorktree):
    """No filter runs on its files, since the commit's attributes would choose which.

    So git-crypt decrypts nothing into it, and Git LFS asks no server that the commit names.
    """

    @property
    def git(self) -> Git:
        filters = {key.rpartition(".")[0] for key in self.config.values if key.startswith("filter.")}
        off = tuple(f"{name}.{setting}" for name in sorted(filters) for setting in _NO_FILTER)
        return replace(super().git, settings=off)

    def copy_untracked_inputs(self, seconds: float) -> list[Path]:
        """It gets no ignored file, and no submodule: the commit would say where to fetch that from."""
        return []

    def renew_private_git(self) -> None:
        """Without git-crypt's keys, and without the repo's config, whose remotes may hold a token."""
        super().renew_private_git()
        remove_tree(self.private_git / "git-crypt")
        (self.private_git / "config").write_text(_format_settings(self.config))

    def remove_outward_links(self) -> None:
        """For a reader that is not in a sandbox, and would follow a link to any file of the user's."""
        for row in self.git.names("ls-files", "-z", "--stage"):
            link = self.path / row.partition("\t")[2]
            is_link = row.startswith("120000") and link.is_symlink()
            if is_link and not Path(os.path.realpath(link)).is_relative_to(self.path):
                link.unlink()


def _format_settings(config: GitConfig) -> str:
    """The least that git needs in order to read the repo's objects."""
    is_sha256 = config.values.get("extensions.objectformat") == "sha256"
    extension = "repositoryformatversion = 1\n[extensions]\nobjectformat = sha256\n" if is_sha256 else ""
    return f"[gc]\nauto = 0\n[core]\nbare = false\nfsmonitor =\n{extension}"
