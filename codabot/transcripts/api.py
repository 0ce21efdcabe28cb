"""The archive as other layers see it."""

import sqlite3
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from codabot.config import paths, secrets
from codabot.transcripts import queries, schema
from codabot.transcripts.layout import Layout, files_in
from codabot.transcripts.records import Filter, Grouping, Hit, SessionInfo, Turn

if TYPE_CHECKING:
    from codabot.config.settings import UserSettings
    from codabot.transcripts.recorder import Recorder

T = TypeVar("T")
EVERYTHING = Filter()
_PAGE = 500


class Transcripts:
    """Reads the archive, with all text redacted. It is cheap to make, and threads may share it.

    A read first takes in sessions that hooks and runs have noted, and rebuilds an index that is missing or
    corrupt. If another process is writing, it waits `patience` seconds, and then answers from what is there.
    """

    def __init__(self, root: Path | None = None, patience: float = 3) -> None:
        self.layout = Layout(root or paths.data_dir())
        self._patience = patience
        secrets.load()

    def sessions(self, only: Filter = EVERYTHING, limit: int = 50, offset: int = 0) -> list[SessionInfo]:
        """The sessions, latest first. A negative limit means no limit."""
        return self._ask(queries.sessions, only, limit, offset)

    def session(self, part: str, *, own: bool = False) -> SessionInfo:
        """Find a session by any unique part of its id. With `own`, only a task's run is found."""
        return self.sessions(Filter(session=self._ask(queries.resolve, part, own)))[0]

    def turns(self, session: str, start: int = 1, limit: int = 200, subagent: str = "") -> list[Turn]:
        """A page of a conversation, from turn number `start`. Like those below, it takes a whole id."""
        return self._ask(queries.turns, session, subagent, start, limit)

    def every_turn(self, session: str, start: int = 1, subagent: str = "") -> Iterator[Turn]:
        while page := self.turns(session, start, _PAGE, subagent):
            yield from page
            start = page[-1].number + 1

    def subagents(self, session: str) -> dict[str, int]:
        """Each subagent, and its number of turns."""
        return self._ask(queries.subagents, session)

    def opening_conversation(self, session: str) -> str:
        """The subagent to show when none is asked for. It is empty unless the session has only subagents."""
        return self._ask(queries.opening_conversation, session)

    def of_task(self, only: Filter, typed: str | None) -> Filter:
        """Narrow a filter to the task that has this id, or else to the tasks whose ids contain it."""
        if not typed:
            return only
        is_whole = typed[:4].isdigit() and self._ask(queries.names_a_task, typed)
        return only._replace(task=typed) if is_whole else only._replace(task_part=typed)

    def archived(self, ids: Sequence[str]) -> set[str]:
        """Those of these sessions whose tokens `usage` counts."""
        return self._ask(queries.archived, ids)

    def models(self, ids: Sequence[str]) -> dict[str, str]:
        """The model that each of these sessions used last, where that is known."""
        return self._ask(queries.models, ids)

    def agents(self) -> list[str]:
        """The agents that have a session here."""
        return self._ask(queries.agents)

    def edited(self, session: str) -> list[str]:
        return self._ask(queries.edited, session)

    def last_reply(self, session: str) -> str:
        return self._ask(queries.last_reply, session)

    def relatives(self, session: str) -> list[str]:
        """Forks and ancestors, which hold copies of some of its turns."""
        return self._ask(queries.relatives, session)

    def search(
        self,
        text: str,
        only: Filter = EVERYTHING,
        limit: int = 20,
        offset: int = 0,
        *,
        kind: str | None = None,
        tool: str | None = None,
        file: str | None = None,
    ) -> list[Hit]:
        """The best turns that hold every word."""
        return self._ask(
            queries.search, text, only, {"kind": kind, "tool": tool, "file": file}, limit, offset
        )

    def usage(self, by: Sequence[Grouping] = ("day",), only: Filter = EVERYTHING) -> list[dict[str, Any]]:
        """Rows of the groupings and the four token counts. Days are local."""
        return self._ask(queries.usage, by, only)

    def usage_by_session(self, only: Filter) -> list[dict[str, Any]]:
        """Like `usage`, with a row for each session and day."""
        return self._ask(queries.usage, ("day", "session", "repo", "agent", "task"), only)

    def settings(self) -> "UserSettings":
        from codabot.config import files
        from codabot.config.settings import UserSettings

        return files.load(paths.user_settings_file(), UserSettings)

    def recorder(self, *, wait: bool = True, anew: bool = False) -> AbstractContextManager["Recorder"]:
        """Take the lock for changing the archive.

        With `anew`, the index is thrown away and made again first.
        """
        from codabot.transcripts.recorder import Recorder

        return Recorder.open(self.layout, self.settings().transcripts, wait=wait, anew=anew)

    def _ask(self, query: Callable[..., T], *arguments: Any) -> T:
        self.catch_up()
        if sql := schema.open_current(self.layout.index):
            try:
                with closing(sql):
                    sql.execute("BEGIN")
                    return query(sql, *arguments)
            except sqlite3.DatabaseError as error:
                if not schema.is_corrupt(error):
                    raise
        with self.recorder(anew=sql is not None) as recorder:
            return query(recorder.committed(), *arguments)

    def catch_up(self) -> None:
        if not (files_in(self.layout.inbox) or self.layout.behind.exists()):
            return None
        deadline = time.monotonic() + self._patience
        while True:
            with suppress(BlockingIOError), self.recorder(wait=False) as recorder:
                return recorder.take_inbox()
            if time.monotonic() > deadline:
                self._patience = 0  # a long import is under way; don't wait for it at every read
                return None
            time.sleep(0.05)
