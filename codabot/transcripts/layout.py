"""Where the archive and its helpers live, and where the agents write."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from codabot.agents import sessions
from codabot.tasks.basics import AgentName

if TYPE_CHECKING:
    from codabot.config.s3 import S3Settings


class Layout:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.archive = root / "archive"
        self.index = root / "transcripts.db"
        self.lock = root / "archive.lock"
        """Held by whoever changes the archive or the index."""
        self.behind = root / "index-behind"
        """Exists while the archive may hold something that the index lacks."""
        self.inbox = root / "inbox"
        """A note for each session that a hook or a run wants archived."""
        self.uploads = root / "uploads"
        """An empty file for each session that has changed since it was last uploaded."""
        self.uploaded_to = root / "uploaded-to"
        """Names the bucket that holds all but those."""
        self.following = root / "following"
        """Exists once the user has opted in to archiving everyday sessions."""

    def needs_upload(self, s3: "S3Settings") -> bool:
        """Whether this bucket may lack something."""
        return bool(files_in(self.uploads)) or not self.has_filled(s3)

    def has_filled(self, s3: "S3Settings") -> bool:
        return self.uploaded_to.exists() and self.uploaded_to.read_text() == s3.address

    def follows(self, setting: bool | None) -> bool:
        return self.following.exists() if setting is None else setting


def files_in(folder: Path | str) -> list[str]:
    """The names in a folder that may not exist, without anyone's scratch files."""
    try:
        return sorted(name for name in os.listdir(folder) if not name.startswith("."))  # noqa: PTH208
    except (FileNotFoundError, NotADirectoryError):
        return []


def agent_homes(agent: AgentName) -> list[Path]:
    """The CLI's own folder first, then others that it has used. Empty if it keeps no sessions."""
    return sessions.of(agent).homes()


def everyday_folders() -> list[Path]:
    return [
        folder for own in sessions.of_all().values() for home in own.homes() for folder in own.folders(home)
    ]
