"""Follows a run's stdout as it grows, whatever is in it."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from codabot.agents import json_line
from codabot.agents.agent import Agent, AgentOutput
from codabot.tasks.basics import Json

MAX_LINE_BYTES = 32 << 20
_MALFORMED = (KeyError, TypeError, AttributeError, ValueError)


class OutputReader:
    def __init__(self, agent: Agent, folder: Path, offset: int = 0) -> None:
        self.agent = agent
        self.folder = folder
        self.report = AgentOutput()
        self.offset = offset

    def catch_up(self) -> AgentOutput:
        for event in self._events(to_end=False):
            self._read(event)
        return self.report

    def conclude(self, stderr: str) -> AgentOutput:
        """The report of a run that has ended."""
        from codabot.agents import limits

        for event in self._events(to_end=True):
            self._read(event)
        report = self.report
        if report.answer is not None:
            return report
        if limits.is_notice(report.error or report.text):
            report.trouble, report.error = "usage_limit", report.error or report.text
        elif re.search(r"no rollout found|No conversation found", stderr):
            report.trouble = "lost_session"
        if report.trouble == "usage_limit" and report.resets_at is None:
            given = datetime.fromtimestamp((self.folder / "stdout").stat().st_mtime, UTC)
            report.resets_at = limits.reset_time(report.error, given)
        return report

    def transcript(self) -> Iterator[tuple[Literal["text", "output"], str]]:
        """What the agent has said and done since the last call, and what its commands printed."""
        for event in self._events(to_end=False):
            try:
                yield from (("text", line) for line in self.agent.transcribe(event))
                if printed := self.agent.printed(event).strip("\n"):
                    yield "output", printed
            except _MALFORMED:
                continue

    def _read(self, event: Json) -> None:
        try:
            self.agent.read(event, self.report)
        except _MALFORMED:
            return

    def _events(self, *, to_end: bool) -> Iterator[Json]:
        """Whole lines only. Those that are over the limit, or aren't JSON objects, are passed over."""
        try:
            file = (self.folder / "stdout").open("rb")
        except FileNotFoundError:
            return
        with file:
            file.seek(self.offset)
            while line := file.readline(MAX_LINE_BYTES):
                if not (to_end or line.endswith(b"\n") or len(line) == MAX_LINE_BYTES):
                    return
                self.offset += len(line)
                if (event := json_line.parse(line.decode(errors="replace"))) is not None:
                    yield event
