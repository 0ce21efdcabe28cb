"""Codex keeps a session in `sessions/<year>/<month>/<day>/rollout-<time>-<id>.jsonl`."""

import re
from pathlib import Path
from typing import TYPE_CHECKING

from codabot.agents.sessions import UUID, SessionFiles, homes_from
from codabot.tasks.basics import Json

if TYPE_CHECKING:
    from codabot.agents.codex.transcript import CodexReader

_DATED = re.compile(r"rollout-(\d{4})-(\d\d)-(\d\d)")


class CodexSessions(SessionFiles):
    def homes(self) -> list[Path]:
        return homes_from("CODEX_HOME", ".codex")

    def folders(self, home: Path) -> list[Path]:
        return [home / "sessions", home / "archived_sessions"]

    def locate(self, home: Path, session: str) -> list[Path]:
        name = f"rollout-*-{session}.jsonl"
        return [*home.glob(f"sessions/*/*/*/{name}"), *home.glob(f"archived_sessions/{name}")]

    def recognise(self, record: Json) -> tuple[object, object] | None:
        if isinstance(payload := record.get("payload"), dict) and "sessionId" not in record:
            return payload.get("id") if "cwd" in payload else None, payload.get("cwd")
        return None

    def has_transcript_name(self, name: str) -> bool:
        return name.startswith("rollout-") and UUID.search(name) is not None

    def session_of(self, name: str, named: str) -> str:
        in_name = UUID.search(name)
        return super().session_of(name, named or (in_name[0] if in_name else ""))

    def home_path(self, folder: str, name: str) -> str:
        day = "/".join(dated.groups()) + "/" if (dated := _DATED.match(name)) else ""
        return f"sessions/{day}{name}"

    def reader(self) -> "type[CodexReader]":
        from codabot.agents.codex.transcript import CodexReader

        return CodexReader

    def destination(self, session: str, name: str, worktree: Path) -> Path | None:
        own = rf"(sessions/\d+/\d+/\d+|archived_sessions)/rollout-[\w-]+-{re.escape(session)}\.jsonl"
        return self.homes()[0] / name if re.fullmatch(own, name) else None

    def short_id(self, session: str) -> str:
        """Its ids begin with the time, so sessions that start together differ only at the end."""
        return session[-12:] if len(session) == 36 else session

    def resume_command(self, session: str) -> str:
        return f"codex resume {session}"


SESSIONS = CodexSessions()
