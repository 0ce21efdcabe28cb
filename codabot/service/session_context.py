"""The primer for a session that starts in a folder: recent sessions, and the notes that bear on them."""

import contextlib
import threading
from datetime import datetime
from pathlib import Path

from codabot.config import files, paths
from codabot.config.settings import RepoSettings
from codabot.git.command import Git
from codabot.tasks.errors import CodaError
from codabot.transcripts import plugin, session_context, sources
from codabot.transcripts.api import Transcripts

PATIENCE_SECONDS = 0.5
"""How long to wait for another process that is archiving."""
NOTES_SECONDS = 1.0


def primer_for(folder: Path, without: str, now: datetime) -> str:
    """The primer's text. A task's own run gets none, as people other than the owner may read its output."""
    transcripts = Transcripts(patience=PATIENCE_SECONDS)
    settings = transcripts.settings().transcripts
    policy, repo = settings.primer, sources.repo_of(str(folder))
    if policy.scope == "off" or sources.is_excluded(str(folder), [*settings.exclude, paths.state_dir()]):
        return ""
    branch = _branch(folder) if policy.scope == "branch" else ""
    sessions = session_context.recent(transcripts, policy, repo, branch, without, now)
    sessions = [session for session in sessions if not sources.is_excluded(session.repo, settings.exclude)]
    notes: list[tuple[str, str]] = []

    def find_notes() -> None:
        with contextlib.suppress(CodaError, OSError):
            edited = [name for session in sessions for name in transcripts.edited(session.id)]
            notes.extend(_notes(Path(repo), " ".join(s.title for s in sessions), edited, policy.notes))

    # Indexing thousands of notes for the first time takes too long. It goes on at the next start.
    finder = threading.Thread(target=find_notes, daemon=True)
    finder.start()
    finder.join(NOTES_SECONDS)
    return session_context.compose(
        transcripts, sessions, list(notes), plugin.codabot_command(), policy.max_characters
    )


def _branch(folder: Path) -> str:
    return Git(None, folder)("branch", "--show-current", ok=(0, 128))


def _notes(root: Path, about: str, edited: list[str], limit: int) -> list[tuple[str, str]]:
    """The titles and paths of the best notes. Their index is kept outside the checkout."""
    settings = files.load(paths.repo_settings_file(root), RepoSettings).knowledge
    if not limit or not any(
        (root / name).is_dir() for name in (settings.solutions, *settings.recall_folders)
    ):
        return []
    from codabot.knowledge.index import Index
    from codabot.knowledge.ranking import rank
    from codabot.state import docs_schema
    from codabot.state.database import SharedDatabase

    cache = paths.state_dir() / "primer" / paths.repo_key(root)
    index = Index(
        root, SharedDatabase(cache / "notes.db", [docs_schema.SCHEMA]), lambda: settings, cache / "none"
    )
    index.refresh()
    found = {path: title for path, title, _ in rank(index, about, edited, limit)}
    for hit in index.search("", kind="solution", limit=limit):
        found.setdefault(hit.path, hit.title)
    return [(title, path) for path, title in found.items()][:limit]
