"""The files of the trusted commit, read from git's objects and never from a tree that an agent can write."""

import os
import posixpath
import re
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path

from codabot.git.command import Git, GitError

SYMLINK, EXECUTABLE = "120000", "100755"
MAX_LINKS = 8


class BaseCommit:
    """Paths are relative to the repo's root. Symlinks are followed as long as they stay in the commit."""

    def __init__(self, git_directory: Path, commit: str | None) -> None:
        self._git = Git(git_directory, git_directory)
        self._commit = commit

    @cached_property
    def _listing(self) -> str:
        if not self._commit:
            return ""
        return "\0" + self._git("ls-tree", "-r", "-z", "--full-tree", "--end-of-options", self._commit)

    def _entry(self, path: str) -> tuple[str, str] | None:
        """A file's mode and object id. Searching the listing is faster than parsing all of it."""
        if (tab := self._listing.find(f"\t{path}\0")) < 0:
            return None
        fields = self._listing[self._listing.rfind("\0", 0, tab) + 1 : tab].split(" ")
        return (fields[0], fields[2]) if fields[1] == "blob" else None

    def _resolve(self, path: str) -> str | None:
        for _ in range(MAX_LINKS):
            parts = posixpath.normpath(path).split("/")
            if parts[0] in ("", ".."):
                return None
            for end in range(1, len(parts) + 1):
                if (entry := self._entry("/".join(parts[:end]))) and entry[0] == SYMLINK:
                    target = self._git("cat-file", "blob", entry[1])
                    path = posixpath.join(*parts[: end - 1], target, *parts[end:])
                    break
            else:
                return "/".join(parts)
        return None

    def named(self, name: str) -> list[str]:
        """Every path that is `name`, or ends in `/name`."""
        found = []
        for match in re.finditer(re.escape(name) + "\0", self._listing):
            record = self._listing[self._listing.rfind("\0", 0, match.start()) + 1 : match.end() - 1]
            path = record.partition("\t")[2]
            if f"/{path}".endswith(f"/{name}"):
                found.append(path)
        return found

    def folders_holding(self, inner: str) -> list[str]:
        """The folders that have a folder `inner`, each with a closing slash. The root is always first."""
        if f"/{inner}" not in self._listing:
            return [""]
        return ["", *dict.fromkeys(re.findall(rf"\t([^\0]+?/){re.escape(inner)}[/\0]", self._listing))]

    def files_in(self, folder: str, links: int = MAX_LINKS) -> dict[str, str]:
        """The files at any depth of a folder: the path of each within it, and its real path."""
        if links == 0 or (real := self._resolve(folder)) is None:
            return {}
        files = {}
        for match in re.finditer(rf"\t{re.escape(real)}/([^\0]+)", self._listing):
            name = match[1]
            if ".." in name.split("/") or (target := self._resolve(f"{real}/{name}")) is None:
                continue
            if self._entry(target):
                files[name] = target
            elif not f"{real}/{name}".startswith(f"{target}/"):
                files |= {f"{name}/{inner}": path for inner, path in self.files_in(target, links - 1).items()}
        return files

    def real_path(self, path: str) -> str | None:
        """None if the commit has no such file."""
        real = self._resolve(path)
        return real if real and self._entry(real) else None

    def text(self, path: str) -> str:
        """A file's text, which is empty if the commit has no such file."""
        real = self.real_path(path)
        return self._read([real])[0].decode("utf-8-sig", "replace").replace("\r\n", "\n") if real else ""

    def copy(self, files: Mapping[str, str], folder: Path) -> None:
        """Write what `files_in` returned into a folder."""
        for (name, real), data in zip(files.items(), self._read(list(files.values())), strict=True):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(data)
            if (entry := self._entry(real)) and entry[0] == EXECUTABLE:
                (folder / name).chmod(0o755)

    def check_out(self, folder: Path) -> None:
        """Write the whole commit into a new folder."""
        folder.mkdir(parents=True, exist_ok=True)
        if self._commit:
            git = Git(self._git.directory, folder, work_tree=True)
            index = {"GIT_INDEX_FILE": f"{folder}.index"}
            git("read-tree", "--no-sparse-checkout", "--end-of-options", self._commit, variables=index)
            git("checkout-index", "--all", "--force", variables=index)

    def _read(self, paths: list[str]) -> list[bytes]:
        ids = [entry[1] for path in paths if (entry := self._entry(path))]
        with self._git.start(("cat-file", "--batch=%(objectsize)")) as process:
            output = process.communicate(os.fsencode("".join(f"{one}\n" for one in ids)))[0]
        contents, start = [], 0
        for path in paths:
            line_end = output.find(b"\n", start)
            if not (size := output[start:line_end]).isdigit():
                raise GitError(f"git can't read {path} in commit {self._commit}.")
            start = line_end + 1 + int(size) + 1
            contents.append(output[line_end + 1 : start - 1])
        return contents
