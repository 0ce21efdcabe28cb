"""Lets a part of the bot follow the journals from where it left off, across restarts and rebuilds."""

from collections.abc import Iterator

from codabot.loop.repo import Repo
from codabot.service.service import Service
from codabot.state import queries
from codabot.tasks.entry import Entry

PAGE = 200


class EventCursor:
    """A named reader's place in each repo's events. A new reader starts from now.

    An entry is given again if the bot died while dealing with it.
    """

    def __init__(self, service: Service, name: str) -> None:
        self._service = service
        self._name = name
        self._saved: dict[str, int] = {}
        """By repo, in case `bot.db` is lost while the bot runs."""
        for repo in service.repos:
            self._place(repo)

    def __iter__(self) -> Iterator[tuple[Repo, Entry]]:
        """Every repo's new entries. A failure to read one repo's is raised after the others are done."""
        failure: Exception | None = None
        for repo in self._service.repos:
            try:
                yield from ((repo, entry) for entry in self.new_in(repo))
            except Exception as error:
                failure = error
        if failure:
            raise failure

    def new_in(self, repo: Repo) -> Iterator[Entry]:
        while entries := queries.events_after(repo.tasks, self._place(repo), PAGE):
            for entry in entries:
                if repo.tasks.is_readable(entry.task):  # or one damaged journal would hold up all
                    yield entry
                self._save(repo, entry.id)

    def _place(self, repo: Repo) -> int:
        sql = "SELECT event FROM cursors WHERE follower = ? AND repo = ?"
        row = self._service.store.db.execute(sql, [self._name, repo.key]).fetchone()
        place = int(row[0]) if row else self._saved.get(repo.key)
        if place is None or place > repo.tasks.head:
            self._save(repo, place := queries.last_event(repo.tasks))
        self._saved[repo.key] = place
        return place

    def _save(self, repo: Repo, event: int) -> None:
        self._saved[repo.key] = event
        with self._service.store.write() as db:
            db.execute("REPLACE INTO cursors VALUES (?, ?, ?)", [self._name, repo.key, event])
