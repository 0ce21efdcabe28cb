"""Decides which installation plans an issue: the one whose link came first. Removing the link frees it."""

import re
import secrets
from pathlib import Path

from codabot.state.disk import locked, write_whole
from codabot.tasks.issues import Issue
from codabot.trackers.tracker import Tracker

TITLE = "Claimed by codabot"


class Claims:
    def __init__(self, tracker: Tracker, folder: Path) -> None:
        self._tracker = tracker
        self._file = folder / "installation"

    def address(self, issue: Issue) -> str:
        return f"{issue.url}?codabot={self._name()}"

    def is_taken(self, issue: Issue) -> bool:
        marks = (re.search(r"\?codabot=(\w+)$", url) for url in self._tracker.links(issue))
        first = next((mark[1] for mark in marks if mark), None)
        return first is not None and first != self._name()

    def take(self, issue: Issue) -> bool:
        """Claim an issue.

        Two installations that claim at once both read the links back, and agree on the first.
        """
        self._tracker.link(issue, self.address(issue), TITLE)
        return not self.is_taken(issue)

    def _name(self) -> str:
        with locked(self._file.with_suffix(".lock")):
            if not self._file.exists():
                write_whole(self._file, secrets.token_hex(8).encode())
            return self._file.read_text().strip()
