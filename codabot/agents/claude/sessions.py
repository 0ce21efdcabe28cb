"""Claude Code keeps a session in `projects/<folder>/<id>.jsonl`, and its subagents in `<id>/` beside that."""

import re
from pathlib import Path
from typing import TYPE_CHECKING

from codabot.agents.sessions import UUID, SessionFiles, SideFile, homes_from
from codabot.tasks.basics import Json

if TYPE_CHECKING:
    from codabot.agents.claude.transcript import ClaudeReader

_SIDE_FOLDER = re.compile(rf"/({UUID.pattern})/(?:subagents|tool-results)/")


class ClaudeSessions(SessionFiles):
    def homes(self) -> list[Path]:
        return homes_from("CLAUDE_CONFIG_DIR", ".claude", ".config/claude")

    def folders(self, home: Path) -> list[Path]:
        return [home / "projects"]

    def locate(self, home: Path, session: str) -> list[Path]:
        found = home.glob(f"projects/*/{session}.jsonl")
        return [path for transcript in found for path in (transcript, transcript.with_suffix(""))]

    def recognise(self, record: Json) -> tuple[object, object] | None:
        is_message = record.keys() & {"message", "leafUuid"} and not isinstance(record.get("payload"), dict)
        return (record.get("sessionId"), record.get("cwd")) if "sessionId" in record or is_message else None

    def has_transcript_name(self, name: str) -> bool:
        return UUID.fullmatch(name.rsplit(".", 1)[0]) is not None

    def session_of(self, name: str, named: str) -> str:
        # A resumed session's first lines may carry the id of the one before.
        return super().session_of(name, "" if self.has_transcript_name(name) else named)

    def home_path(self, folder: str, name: str) -> str:
        if "/" not in name:
            name = f"{name.rsplit('.', 1)[0]}.jsonl"
        return f"projects/{folder.rpartition('/')[2] or '-'}/{name}"

    def side_file(self, path: str) -> SideFile | None:
        if side := _SIDE_FOLDER.search(path):
            return SideFile(side[1], path[side.start() + 1 :], f"{path[: side.start()]}/{side[1]}.jsonl")
        return None

    def subagent_of(self, home_path: str) -> str | None:
        stem, _, ending = home_path.rpartition("/")[2].rpartition(".")
        if _SIDE_FOLDER.search(home_path):
            return stem.removeprefix("agent-") if "/subagents/" in home_path and ending == "jsonl" else None
        return stem.removeprefix("agent-") if stem.startswith("agent-") else ""

    def saved_output(self, home_path: str) -> str:
        found = re.search(r"/(tool-results/[\w.-]+\.(?:txt|json))$", home_path)
        return found[1] if found else ""

    def reader(self) -> "type[ClaudeReader]":
        from codabot.agents.claude.transcript import ClaudeReader

        return ClaudeReader

    def portable_name(self, home_path: Path) -> str:
        return "/".join(home_path.parts[2:])  # the project's folder is named for the worktree

    def destination(self, session: str, name: str, worktree: Path) -> Path | None:
        if not re.fullmatch(rf"{re.escape(session)}(\.jsonl|(/\w[\w.-]*)+)", name):
            return None
        return self.homes()[0] / "projects" / re.sub(r"[^a-zA-Z0-9]", "-", str(worktree))[:200] / name

    def resume_command(self, session: str) -> str:
        return f"claude --resume {session}"


SESSIONS = ClaudeSessions()
