"""Codex, through `codex exec`."""

import json
import os
import re
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from codabot.agents.access import PATH_RULE
from codabot.agents.agent import Agent, AgentOutput, AgentRequest, Billing, FailureKind, SandboxPolicy
from codabot.agents.base_commit import BaseCommit
from codabot.agents.codex import command, repo_files, user_config
from codabot.tasks.basics import Json, Usage

TROUBLES: tuple[tuple[FailureKind, str], ...] = (  # Codex gives errors as prose only
    ("sign_in", r"\b401\b|unauthorized|not logged in|sign in again|missing environment variable"),
    ("usage_limit", r"usage limit|\b429\b|too many requests"),
    ("billing", r"quota exceeded|insufficient.quota|billing|out of credits|spend cap|upgrade to plus"),
)


class Codex(Agent):
    name = "codex"
    bundled = ("codex_cli_bin", "bin/codex")
    install = "Install it from https://github.com/openai/codex."
    sign_in = "Run `codex login` on the machine that runs codabot."
    final_events = ["turn.completed", "turn.failed"]

    def signed_out(self) -> bool:
        if os.environ.get("CODEX_API_KEY") or user_config.provider() != "openai":
            return False
        return "Not logged in" in self.ask_cli("login", "status")

    def billing(self) -> Billing | None:
        if (provider := user_config.provider()) != "openai":
            return Billing(f"the provider `{provider}` of its config.toml")
        status = self.ask_cli("login", "status")
        if os.environ.get("CODEX_API_KEY"):
            return Billing(
                "the key from CODEX_API_KEY, by the token", "CODEX_API_KEY" if "ChatGPT" in status else ""
            )
        if "ChatGPT" in status:
            return Billing("your ChatGPT subscription")
        return Billing("the API key from `codex login`, by the token") if "API key" in status else None

    def loads(
        self, base: BaseCommit, checkout: Path, mcp_servers: Sequence[str]
    ) -> tuple[list[str], list[str]]:
        config = user_config.read()
        servers = [*repo_files.own_servers(config), *repo_files.project_servers(base, config, mcp_servers)]
        guidance = repo_files.guidance_of(base)
        guidance.deny = [rule for rule in guidance.deny if PATH_RULE.fullmatch(rule)]
        return guidance.summary(), servers

    def has_sandbox(self) -> bool:
        return "sandboxed" in self.ask_cli("sandbox", "--", "echo", "sandboxed").splitlines()

    def cannot_work(self) -> bool:
        return bool(re.search(r"bwrap|namespace", self.ask_cli("sandbox", "--", "true")))

    def command(
        self, call: AgentRequest, policy: SandboxPolicy, folder: Path
    ) -> tuple[list[str], dict[str, str]]:
        arguments, variables = command.build(call, policy, folder)
        return [self.binary, *arguments], variables

    def interactive(self, session: str | None) -> list[str]:
        return [self.binary, *(["resume", session] if session else [])]

    def read(self, event: Json, report: AgentOutput) -> None:
        match event:
            case {"type": "thread.started", "thread_id": str(session)}:
                report.session = session
            case {"type": "item.started" | "item.completed", "item": {"type": str(kind)} as item} if (
                kind != "error"
            ):
                report.responded = True
                if kind == "agent_message":
                    report.text = item["text"]
                report.written.update(change["path"] for change in item.get("changes", []))
                report.activity = next(reversed(self.transcribe(event)), report.activity)
            case {"type": "turn.completed", "usage": dict(used)}:
                read, written = used.get("cached_input_tokens", 0), used.get("cache_write_input_tokens", 0)
                new = max(used.get("input_tokens", 0) - read - written, 0)
                report.total = Usage(new, used.get("output_tokens", 0), written, read)
                report.answer = _parse(report.text)
            case {"type": "turn.failed", "error": {"message": str(message)}}:
                report.error = message
                report.trouble = next(
                    (t for t, words in TROUBLES if re.search(words, message, re.I)), "passing"
                )
            case {"type": "error"}:
                report.activity = "Waiting for the API, which is having trouble"

    def transcribe(self, event: Json) -> list[str]:
        match event.get("type"), event.get("item"):
            case "item.started", {"type": "command_execution", "command": str(line)}:
                return [f"Running {_without_shell(line)}"]
            case "item.started", {"type": "mcp_tool_call", "arguments": {"question": str(question)}}:
                return [f"Asking: {question}"]
            case "item.started", {"tool": "request_network", "arguments": {"reason": str(reason)}}:
                return [f"Asking for the network: {reason}"]
            case "item.completed", {"type": "file_change", "changes": list(changes)}:
                return [f"Editing {change['path']}" for change in changes]
            case "item.completed", {"type": "agent_message" | "reasoning", "text": str(text)} if text.strip():
                return ["Writing its answer" if _parse(text) else text.strip()]
            case "turn.failed", _:
                return [event["error"]["message"]]
        return []

    def printed(self, event: Json) -> str:
        match event.get("type"), event.get("item"):
            case "item.completed", {"type": "command_execution", "aggregated_output": str(output), **rest}:
                code = rest.get("exit_code")
                return f"{output.rstrip()}\nExit code {code}" if code else output
        return ""


def _parse(text: str) -> Any:
    try:
        return json.loads(text.strip().removeprefix("```json").strip("`"))
    except ValueError:
        return None


def _without_shell(line: str) -> str:
    try:
        words = shlex.split(line[:2000])
    except ValueError:
        return line
    return words[2] if len(words) == 3 and words[1] in ("-c", "-lc") else line


AGENT = Codex()
