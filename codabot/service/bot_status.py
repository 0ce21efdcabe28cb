"""Whether a bot is running, and what it says of itself to other processes."""

import contextlib
import os
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import msgspec

from codabot.config import paths
from codabot.state.disk import locked, write_whole
from codabot.tasks.errors import CodaError


@dataclass(frozen=True)
class BotStatus:
    """What a running bot reports. `troubles` maps a part, such as `slack`, to what is wrong with it now."""

    pid: int
    repos: list[str] = field(default_factory=list)
    url: str | None = None
    workers: str = ""
    troubles: dict[str, str] = field(default_factory=dict)


_own = BotStatus(os.getpid())
_own_lock = threading.RLock()


@contextlib.contextmanager
def as_the_bot() -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for _ in range(20):  # a command that is only looking holds the lock for a moment
            with contextlib.suppress(BlockingIOError):
                stack.enter_context(locked(paths.state_dir() / "bot.lock", wait=False))
                break
            time.sleep(0.02)
        else:
            pid = f" as process {other.pid}" if (other := running()) else ""
            raise CodaError(
                f"codabot is already running{pid}.",
                f"To serve this repo too, add it under `repos:` in {paths.user_settings_file()}.",
            )
        _write()
        yield


def running() -> BotStatus | None:
    try:
        with locked(paths.state_dir() / "bot.lock", wait=False, shared=True):
            return None
    except BlockingIOError:
        pass
    try:
        return msgspec.json.decode((paths.state_dir() / "bot.json").read_bytes(), type=BotStatus)
    except (FileNotFoundError, msgspec.DecodeError):
        return None


def announce(**changes: Any) -> None:
    global _own
    with _own_lock:
        if (changed := replace(_own, **changes)) != _own:
            _own = changed
            _write()


def trouble(part: str, text: str | None) -> bool:
    """Record what is wrong with a part, or with None that nothing is. Returns whether that changed."""
    with _own_lock:
        others = {name: said for name, said in _own.troubles.items() if name != part}
        news = _own.troubles.get(part) != text
        announce(troubles=others | ({part: text} if text else {}))
        return news


def forget_troubles_of(repo_key: str) -> None:
    """Drop what was wrong with a repo that is no longer served."""
    with _own_lock:
        announce(troubles={part: said for part, said in _own.troubles.items() if not part.endswith(repo_key)})


def _write() -> None:
    with contextlib.suppress(OSError):  # a full disk must not stop the bot
        write_whole(paths.state_dir() / "bot.json", msgspec.json.encode(_own))
