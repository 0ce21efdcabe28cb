"""Which stored state belongs to a repo, wherever its folder is now.

A repo's key names its state folder, and is in posted buttons and in `bot.db`. It is made from the repo's
first path, and then never changes. The git directory holds the key, and the state folder records which git
directory owns it. A renamed repo keeps its inode and so its key. A copy has the key too, but is not the
owner, and gets a new one.
"""

import contextlib
import itertools
import os
import re
import sqlite3
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from codabot.config import paths
from codabot.state import journal
from codabot.state.disk import write_whole
from codabot.tasks.errors import CodaError

KEY_FILE = "coda-key"
OWNER_FILE = "owner.json"
_KEY = re.compile(r"[A-Za-z0-9-]+-[0-9a-f]{8}")


@dataclass(frozen=True)
class Checkout:
    """`directory` is the git directory that holds the key. `worktrees` are the repo's linked ones."""

    root: Path
    directory: Path
    worktrees: Iterable[Path] = ()


@dataclass(frozen=True)
class _Owner:
    """Where a key's git directory was last seen, and every folder that its checkout has had."""

    directory: bytes
    inode: int
    roots: list[bytes] = field(default_factory=list)


def key_of(checkout: Checkout) -> str:
    """The repo's key. It writes nothing."""
    named_after = checkout.directory.parent if checkout.directory.name == ".git" else checkout.root
    by_path = paths.repo_key(named_after)
    if marked := _marked(checkout.directory):
        known = [marked]
    elif any(paths.repo_state_dir(by_path).glob("journals/*")):
        known = []
    else:
        known = list(itertools.islice(_unmarked_keys(checkout), 1))
    others = (paths.repo_key(named_after, attempt) for attempt in itertools.count(1))
    candidates = itertools.chain(known, [by_path], others)
    return next(key for key in candidates if _may_have(checkout, key, is_marked=key == marked))


def is_claimed(checkout: Checkout, key: str) -> bool:
    owner = _owner(key)
    return _marked(checkout.directory) == key and owner == _as_owner(checkout, owner)


def claim(checkout: Checkout, key: str) -> None:
    """Record that this checkout owns the key, where it is now."""
    write_whole(checkout.directory / KEY_FILE, f"{key}\n".encode())
    write_whole(paths.repo_state_dir(key) / OWNER_FILE, msgspec.json.encode(_as_owner(checkout, _owner(key))))


def moved_to(old_root: Path) -> Path | None:
    """Where the repo that was once in this folder is now, if that can be told."""
    for file in paths.state_dir().glob(f"repos/*/{OWNER_FILE}"):
        key = file.parent.name
        owner = _owner(key)
        if owner and os.fsencode(old_root.resolve()) in owner.roots and (found := _locate(key, owner)):
            return found.parent if found.name == ".git" else Path(os.fsdecode(owner.roots[-1]))
    return None


def _may_have(checkout: Checkout, key: str, *, is_marked: bool) -> bool:
    if (owner := _owner(key)) is None:
        return True
    last_seen = Path(os.fsdecode(owner.directory))
    if last_seen == checkout.directory and _is_original(checkout.directory, key, owner):
        return True
    if original := _locate(key, owner):
        return original == checkout.directory
    if _is_original(checkout.directory, key, owner) or last_seen == checkout.directory:
        return True  # it was moved to another parent folder, or cloned again in the same place
    return is_marked and _marked(last_seen) != key  # a move to another disk changes the inode


def _locate(key: str, owner: _Owner) -> Path | None:
    """The owner's git directory: where it was last seen, or in a folder beside that one."""
    last_seen = Path(os.fsdecode(owner.directory))
    places = itertools.chain([last_seen], last_seen.parent.parent.glob("*/.git"))
    with contextlib.suppress(OSError):
        return next((place for place in places if _is_original(place, key, owner)), None)
    return None


def _is_original(directory: Path, key: str, owner: _Owner) -> bool:
    return _marked(directory) == key and directory.stat().st_ino == owner.inode


def _marked(directory: Path) -> str | None:
    try:
        key = (directory / KEY_FILE).read_text(errors="replace").strip()
    except OSError:
        return None
    return key if _KEY.fullmatch(key) else None


def _owner(key: str) -> _Owner | None:
    try:
        return msgspec.json.decode((paths.repo_state_dir(key) / OWNER_FILE).read_bytes(), type=_Owner)
    except (OSError, msgspec.DecodeError):
        return None


def _as_owner(checkout: Checkout, before: _Owner | None) -> _Owner:
    root = os.fsencode(checkout.root)
    earlier = [known for known in before.roots if known != root] if before else []
    return _Owner(os.fsencode(checkout.directory), checkout.directory.stat().st_ino, [*earlier, root])


def _unmarked_keys(checkout: Checkout) -> Iterator[str]:
    """The key of a repo that was renamed before any release had marked it.

    Its `state.db` and its worktrees name its tasks, and so do a copy's. But a copy was made after those
    tasks began, whereas the original has git files that have not changed since before then.
    """
    for key, task_id in _named_tasks(checkout):
        with contextlib.suppress(CodaError, OSError, IndexError):
            entries, _ = journal.read(paths.repo_state_dir(key) / "journals" / f"{task_id}.jsonl")
            oldest = min(path.lstat().st_ctime for path in checkout.directory.iterdir())
            if _KEY.fullmatch(key) and oldest <= entries[0].at.timestamp():
                yield key


def _named_tasks(checkout: Checkout) -> Iterator[tuple[str, str]]:
    """The key and id of each task that the checkout has a trace of."""
    repos = (paths.state_dir() / "repos").resolve()
    for worktree in checkout.worktrees:
        if worktree.parent.parent.parent == repos:
            yield worktree.parent.parent.name, worktree.name
    if (database := checkout.root / ".coda" / "state.db").is_file():
        with contextlib.suppress(sqlite3.Error), contextlib.closing(sqlite3.connect(database)) as db:
            yield from db.execute("SELECT json_extract(state, '$.repo'), id FROM tasks").fetchall()
