"""Any agent that speaks ACP. Its run is the bridge, whose events are the same for all of them."""

import json
import os
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from codabot.agents.access import PATH_RULE
from codabot.agents.acp import briefing, launch, sessions
from codabot.agents.acp.bridge import history
from codabot.agents.acp.bridge.record import Record
from codabot.agents.acp.presets import PRESETS, Preset
from codabot.agents.agent import Agent, AgentOutput, AgentRequest, SandboxPolicy
from codabot.agents.base_commit import BaseCommit
from codabot.config.agent_names import AcpAgentSettings
from codabot.sandbox import confine
from codabot.tasks.basics import AgentName, Json, Usage

VERBS = {"edit": "Editing", "delete": "Deleting", "move": "Moving", "read": "Reading"}


class AcpAgent(Agent):
    """Without the user's `settings`, one that isn't built in can't be started, but its runs can be read."""

    final_events = ["end"]
    asks_in_every_step = True

    def __init__(self, name: AgentName, settings: AcpAgentSettings | None = None) -> None:
        self.name, self.settings = name, settings or AcpAgentSettings()
        self.preset = PRESETS.get(name, Preset())
        self._words = self.settings.command or ([name, *self.preset.arguments] if name in PRESETS else [])
        key = f"`agents.acp.{name}"
        if self.settings.command:
            self.install = f"Install `{self._words[0]}`, or correct {key}.command` in your settings."
        else:
            self.install = (
                self.preset.install or f"Define it as {key}` in your settings, or use another agent."
            )
        self.sign_in = self.preset.sign_in or (
            f"Sign it in on the machine that runs codabot, or give it a key in {key}.env`."
        )

    def find(self) -> str | None:
        if not self._words:
            return None
        found = shutil.which(os.path.expanduser(self._words[0]), path=self.settings.env.get("PATH"))  # noqa: PTH111
        return found and str(Path(found).absolute())

    def signed_out(self) -> bool:
        """Asking takes as long as starting a run, so the run tells."""
        return False

    def has_sandbox(self) -> bool:
        return not confine.why_unavailable()

    def loads(
        self, base: BaseCommit, checkout: Path, mcp_servers: Sequence[str]
    ) -> tuple[list[str], list[str]]:
        guidance = briefing.guidance_of(base, self.preset)
        guidance.deny = [rule for rule in guidance.deny if PATH_RULE.fullmatch(rule)]
        return guidance.summary(), []

    @property
    def definition(self) -> launch.Definition:
        """Raises CodaError if it is not installed."""
        words = [str(Path.home() / word[2:]) if word.startswith("~/") else word for word in self._words[1:]]
        return launch.Definition(self.name, self.label, [self.binary, *words], self.preset, self.settings)

    def command(
        self, call: AgentRequest, policy: SandboxPolicy, folder: Path
    ) -> tuple[list[str], dict[str, str | None]]:
        return launch.build(self.definition, call, policy, folder)

    def interactive(self, session: str | None) -> list[str]:
        if self.preset.resume is None or not self._words or Path(self._words[0]).name != self.name:
            return []
        last = history.last_run(Record(str(sessions.transcript(self.name, session)) if session else ""))
        if last.machine != sessions.this_machine() or last.native.startswith("-"):
            return [self.binary]
        return [self.binary, *(word.format(last.native) for word in self.preset.resume)]

    def variables(self) -> dict[str, str]:
        return self.settings.env

    def read(self, event: Json, report: AgentOutput) -> None:
        match event:
            case {"type": "session", "session": str(session)}:
                report.session = session
            case {"type": "reply", "text": str(text)}:
                report.text, report.responded = text, True
            case {"type": "thinking" | "tool"}:
                report.responded = True
            case {"type": "tool_end", "written": list(paths)}:
                report.written.update(paths)
            case {"type": "denied", "what": str(what)}:
                report.denied.append(what)
            case {"type": "usage", "dollars": dollars, "partial": bool(partial)}:
                counts = (event[kind] for kind in ("input", "output", "cache_write", "cache_read"))
                # The dollars are the agent's own sum from a price list, and no bill.
                report.streamed["run"] = Usage(
                    *counts, dollars=dollars, estimated=dollars > 0, partial=partial
                )  # type: ignore[misc]
            case {"type": "end", "answer": answer}:
                report.answer, report.responded = answer, True
            case {"type": "end", "trouble": trouble, "error": str(error), "fix": str(fix)}:
                report.trouble, report.error, report.fix = trouble, error, fix
        report.activity = next(reversed(self.transcribe(event)), report.activity)

    def transcribe(self, event: Json) -> list[str]:
        match event:
            case {"type": "reply" | "thinking" | "note", "text": str(text)} | {
                "type": "end",
                "error": str(text),
            }:
                return [text.strip()] if text.strip() else []
            case {"type": "denied", "what": str(what)}:
                return [f"Denied {what}"]
            case {"type": "tool", "kind": "execute", "input": str(command)}:
                return [f"Running {command}"]
            case {"type": "tool", "kind": "coda", "title": str(title), "input": str(given)}:
                with suppress(ValueError, KeyError):
                    asked = json.loads(given)
                    return [f"Asking: {asked.get('arguments', asked)['question']}"]
                return ["Asking a question" if "ask" in title else "Writing its answer"]
            case {"type": "tool", "kind": str(kind), "paths": [str(path), *_]} if kind in VERBS:
                return [f"{VERBS[kind]} {path}"]
            case {"type": "tool", "title": str(title)}:
                return [f"Using {title}"]
        return []

    def printed(self, event: Json) -> str:
        is_shown = event.get("type") == "tool_end" and (event["kind"] == "execute" or event["failed"])
        return str(event["text"]) if is_shown else ""
