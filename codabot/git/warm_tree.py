"""A tree in which `setup` has run, and which can be moved to another commit without running it again.

That is allowed only if the result is what a fresh checkout and a fresh `setup` would give. So nothing that
`setup` made may have been touched since, and nothing that `setup` looked at may differ in the new commit.
What it looked at is seen from the files' access times. See docs/decisions/warm-trees.md.
"""

import os
import pickle
import re
import time
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from codabot.git import file_stamps, private
from codabot.git.command import ALL_SUBMODULES, GitError
from codabot.git.file_stamps import Stamp
from codabot.git.unlisted_worktree import UnlistedWorktree
from codabot.git.worktree import remove_tree
from codabot.state.disk import write_whole

MAX_AGE_SECONDS = 24 * 3600
"""`setup` also depends on the world outside, such as the newest release of an unpinned package."""
SEARCHED_BYTES = 1 << 20
GITLINK = "160000"
LFS_POINTER = b"version https://git-lfs"
CHECKOUT_RULES = (".gitattributes", ".gitmodules", ".lfsconfig")
LOOKED_FOR = re.compile(
    r"""\..* | .*\.(toml|cfg|ini|lock|gyp|ya?ml|gemspec|gradle|kts|mk) | .*(file|-lock\.json|\.config\.\w+)
    | (package|npm-shrinkwrap|composer|tsconfig)\.json | (setup|sitecustomize)\.py | build\.rs
    | go\.(mod|sum|work) | requirements.*\.txt | pom\.xml""",
    re.VERBOSE,
)
"""Files that installers look for by name. Looking for one that isn't there leaves no trace."""


@dataclass
class Record:
    """A tree as it was once `setup` had run, or once it was last moved."""

    commit: str
    recipe: str
    commands: str
    set_up_at: float
    stamps: dict[str, Stamp]
    tracked: set[str]
    """The files that are as the commit has them, which git can therefore put back."""
    submodules: dict[str, Stamp]
    """The files of the submodules' git directories, which jobs can write to."""
    read: set[str] = field(default_factory=set)
    """The files that `setup` read or changed, and the folders that it listed. The root is the empty path."""


class WarmTree:
    def __init__(self, worktree: UnlistedWorktree) -> None:
        self.worktree = worktree
        self._root = worktree.path
        self._record_file = worktree.directory / "coda-warm"
        self._before_file = worktree.directory / "coda-before-setup"

    def reuse(self, commit: str, recipe: str, last_set_up: str = "") -> bool:
        """Move to `commit`, undoing all that has run here since `setup`. False if `setup` must run again.

        `last_set_up` is the git tree in which `setup` last ran anywhere. It may have installed outside that.
        """
        try:
            record: Record = pickle.loads(self._record_file.read_bytes())
            if record.recipe != recipe or not 0 <= time.time() - record.set_up_at < MAX_AGE_SECONDS:
                return False
            if last_set_up and record.read and self._differs_in(record.read, last_set_up, commit):
                return False
            self._record_file.unlink()  # a crash while moving must not leave a record that is untrue
            if not (self.worktree.exists and self._move(record, commit)):
                return False
        except (OSError, GitError, pickle.UnpicklingError, EOFError, AttributeError):
            return False
        write_whole(self._record_file, pickle.dumps(record))
        return True

    def begin_setup(self, *, has_commands: bool) -> None:
        """Call this on a fresh checkout, just before `setup` runs."""
        if has_commands:
            paths = [path for path, _ in file_stamps.walk(self._root)]
            file_stamps.forget_reads(self._root, ["", *paths])
            before = {path: file_stamps.stamp((self._root / path).lstat()) for path in paths}
        else:
            before = file_stamps.stamps(self._root)
        write_whole(self._before_file, pickle.dumps(before))

    def end_setup(self, recipe: str, commands: list[str]) -> None:
        """Call this once `setup` has succeeded, before anything else looks at the tree."""
        before: dict[str, Stamp] = pickle.loads(self._before_file.read_bytes())
        read: set[str] = set()
        if commands:
            exact = file_stamps.reads_are_recorded(self.worktree.directory)
            read = {path for path in ("", *before) if not exact or file_stamps.was_read(self._root / path)}
            # `tar` and its like copy an empty file without reading it.
            read |= {p for p, stamp in before.items() if stamp[1:2] == (0,) and _folders_above(p)[0] in read}
        after = file_stamps.stamps(self._root) if commands else before
        changed = {path for path, stamp in before.items() if after.get(path) != stamp}
        listed = self.worktree.git.names("ls-files", "-z")
        tracked = {
            p for p in listed if p in after and p not in changed and not file_stamps.is_folder(after[p])
        }
        record = Record(
            self.worktree.head,
            recipe,
            "\n".join(commands),
            time.time(),
            after,
            tracked,
            self._submodules(),
            read | changed,
        )
        write_whole(self._record_file, pickle.dumps(record))

    def _move(self, record: Record, commit: str) -> bool:
        changes = self._changes(record.commit, commit)
        now = file_stamps.stamps(self._root)
        touched = {path for path, stamp in record.stamps.items() if now.get(path) != stamp}
        if not touched <= record.tracked or self._submodules() != record.submodules:
            return False
        if self._affects_setup(record, changes):
            return False
        for path in sorted(
            {*(now.keys() - record.stamps.keys()), *touched, *(changes.keys() & record.tracked)}
        ):
            self._remove(path)
        deleted = {path for path, state in changes.items() if state == "D"}
        for path in deleted:
            self._remove_empty_folders(record, path)
        if changes:
            self.worktree.git("read-tree", "--reset", commit)
        self.worktree.set_head(commit)
        for name in ("logs", "objects"):  # the last job's stash and commits
            remove_tree(self.worktree.private_git / name)
        if wanted := (touched | changes.keys()) - deleted:
            self.worktree.git("checkout-index", "-u", "-z", "--stdin", stdin="\0".join(wanted))
        for path in deleted:
            record.stamps.pop(path, None)
        for path in wanted:
            if self._is_lfs_pointer(path):
                return False
            for written in (path, *_folders_above(path)[:-1]):
                record.stamps[written] = file_stamps.stamp((self._root / written).lstat())
        record.commit, record.tracked = commit, (record.tracked | wanted) - deleted
        return True

    def _differs_in(self, read: set[str], one: str, other: str) -> bool:
        return not read.isdisjoint(self._changes(one, other))

    def _submodules(self) -> dict[str, Stamp]:
        folder = self.worktree.private_git / private.SUBMODULES
        return file_stamps.stamps(folder) if folder.is_dir() else {}

    def _changes(self, old: str, new: str) -> dict[str, str]:
        """By path: A, D, M or T as git has it, or S for a submodule."""
        if old == new:
            return {}
        fields = self.worktree.repository.git.names(
            "diff-tree", "-r", "-z", "--no-renames", ALL_SUBMODULES, old, new
        )
        changes = {}
        for row, path in zip(fields[::2], fields[1::2], strict=True):
            old_mode, new_mode, _, _, state = row.removeprefix(":").split()
            is_mode_change = state == "M" and old_mode != new_mode
            changes[path] = "S" if GITLINK in (old_mode, new_mode) else "T" if is_mode_change else state
        return changes

    def _affects_setup(self, record: Record, changes: dict[str, str]) -> bool:
        names: set[str] = set()
        for path, state in changes.items():
            name = PurePosixPath(path).name
            was_there = path in record.stamps
            if state == "S" or name in CHECKOUT_RULES or path in record.read:
                return True
            if path not in record.tracked and (was_there or state != "A"):  # `setup` made it, or it is sparse
                return True
            if state == "M" or not record.commands:
                continue
            # A file came or went. That shows to whoever lists its folder, or asks for it by name.
            above = _folders_above(path)
            new = [folder for folder in above[:-1] if folder not in record.stamps]
            if above[len(new)] in record.read or LOOKED_FOR.fullmatch(name):
                return True
            names |= {PurePosixPath(part).name for part in (path, *new)}
        return self._mentions(record, names)

    def _mentions(self, record: Record, names: set[str]) -> bool:
        """Whether a `setup` command, or a script that it ran, has one of these file names in it."""
        if not names:
            return False
        pattern = re.compile(
            rb"(?<![\w.-])(%b)(?![\w.-])" % b"|".join(re.escape(os.fsencode(n)) for n in names)
        )
        if pattern.search(os.fsencode(record.commands)):
            return True
        for path in record.read & record.tracked:
            file = self._root / path
            if not (path.endswith((".md", ".rst", ".lock", "-lock.json")) or file.is_symlink()):
                with file.open("rb") as opened:
                    if pattern.search(opened.read(SEARCHED_BYTES)):
                        return True
        return False

    def _remove(self, path: str) -> None:
        target = self._root / path
        if target.is_dir() and not target.is_symlink():
            remove_tree(target)
        elif os.path.lexists(target):
            target.unlink()

    def _remove_empty_folders(self, record: Record, path: str) -> None:
        for folder in _folders_above(path)[:-1]:
            if folder not in record.stamps or any((self._root / folder).iterdir()):
                return
            (self._root / folder).rmdir()
            del record.stamps[folder]

    def _is_lfs_pointer(self, path: str) -> bool:
        file = self._root / path
        small = not file.is_symlink() and file.stat().st_size < 1024
        return small and file.read_bytes().startswith(LFS_POINTER)


def _folders_above(path: str) -> list[str]:
    """From the nearest up to the root, which is the empty path."""
    parts = path.split("/")
    return ["/".join(parts[:count]) for count in reversed(range(len(parts)))]
