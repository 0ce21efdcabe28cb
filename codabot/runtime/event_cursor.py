"""Lets a part of the bot follow the journals from where it left off, across restarts and rebuilds."""

from collections.abc import Iterator

from codabot.loop.repo import Repo
from codabot.service.service import Service
from codabot.state import queries
from codabot.tasks.entry import Entry

PAGE = 200


class EventCursor:
    """A new follower starts from now. An entry is given again if the bot died while dealing with it."""

    def __init__(self, service: Service, follower: str) -> None:
        self._service = service
        self._follower = follower
        for repo in service.repos:
            self._cursor(repo)

    def __iter__(self) -> Iterator[tuple[Repo, Entry]]:
        for repo in self._service.repos:
            while entries := queries.events_after(repo.tasks, self._cursor(repo), PAGE):
                for entry in entries:
                    if repo.tasks.is_readable(entry.task):  # or one damaged journal would hold up all
                        yield repo, entry
                    self._save(repo, entry.id)

    def _cursor(self, repo: Repo) -> int:
        sql = "SELECT event FROM cursors WHERE follower = ? AND repo = ?"
        row = self._service.store.db.execute(sql, [self._follower, repo.key]).fetchone()
        last = queries.last_event(repo.tasks)
        if row is not None and row[0] <= last:
            return int(row[0])
        self._save(repo, last)
        return last

    def _save(self, repo: Repo, event: int) -> None:
        with self._service.store.write() as db:
            db.execute("REPLACE INTO cursors VALUES (?, ?, ?)", [self._follower, repo.key, event])
