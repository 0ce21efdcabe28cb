"""Codex, through `codex exec`."""

import json
import os
import re
import shlex
import tomllib
from pathlib import Path
from typing import Any

from codabot.agents.agent import Agent, AgentOutput, AgentRequest, FailureKind, SandboxPolicy, ask_server
from codabot.tasks.basics import Json, Usage

TROUBLES: tuple[tuple[FailureKind, str], ...] = (  # Codex gives errors as prose only
    ("sign_in", r"\b401\b|unauthorized|not logged in|sign in again|missing environment variable"),
    ("usage_limit", r"usage limit|\b429\b|too many requests"),
    ("billing", r"quota exceeded|insufficient.quota|billing|out of credits|spend cap|upgrade to plus"),
)


class Codex(Agent):
    name = "codex"
    label = "Codex"
    bundled = ("codex_cli_bin", "bin/codex")
    install = "Install it from https://github.com/openai/codex."
    sign_in = "Run `codex login` on the machine that runs codabot."
    final_events = ["turn.completed", "turn.failed"]

    def signed_out(self) -> bool:
        if os.environ.get("CODEX_API_KEY") or self._provider() != "openai":
            return False
        return "Not logged in" in self.ask_cli("login", "status")

    def _provider(self) -> str:
        config = Path(os.environ.get("CODEX_HOME") or Path.home() / ".codex") / "config.toml"
        try:
            return str(tomllib.loads(config.read_text("utf-8-sig")).get("model_provider", "openai"))
        except (OSError, ValueError):
            return "openai"

    def has_sandbox(self) -> bool:
        return "sandboxed" in self.ask_cli("sandbox", "--", "echo", "sandboxed").splitlines()

    def cannot_work(self) -> bool:
        return bool(re.search(r"bwrap|namespace", self.ask_cli("sandbox", "--", "true")))

    def command(
        self, call: AgentRequest, policy: SandboxPolicy, folder: Path
    ) -> tuple[list[str], dict[str, str]]:
        (folder / "schema.json").write_text(json.dumps(call.schema))
        # Untrusted, a project's `.codex/` is not loaded: an agent may have written it.
        projects = (policy.worktree, policy.git_directory.parent)
        settings = {
            "projects": {str(path): {"trust_level": "untrusted"} for path in projects},
            "mcp_servers.coda": ask_server(folder, []) | {"default_tools_approval_mode": "approve"},
            "mcp_servers.coda.omit_tools_from": ["deferred"],  # or the model would have to search for `ask`
            "sandbox_workspace_write.writable_roots": [str(path) for path in policy.writable],
            "sandbox_workspace_write.network_access": policy.network,
            "sandbox_workspace_write.exclude_slash_tmp": True,  # it has a temp folder of its own
            # With `approvals_reviewer = "auto_review"`, a model could let a command out of the sandbox.
            "approval_policy": "never",
            "features.apps": False,  # a ChatGPT account's connectors act outside the sandbox
            "features.unbounded_connection_retries": False,
        }
        argv = [self.binary, "exec", "--json", "--output-schema", str(folder / "schema.json")]
        argv += ["--sandbox", "read-only" if call.read_only else "workspace-write"]
        argv += [word for key, value in settings.items() for word in ("-c", f"{key}={_toml(value)}")]
        argv += [f"--model={call.model}"] if call.model else []
        argv += ["resume", call.resume] if call.resume else []
        argv += [f"--image={image}" for image in call.images]
        return [*argv, "--", "-"], {"TMPDIR": str(policy.scratch)}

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
            case "item.started", {"type": "command_execution", "command": str(command)}:
                return [f"Running {_without_shell(command)}"]
            case "item.started", {"type": "mcp_tool_call", "arguments": {"question": str(question)}}:
                return [f"Asking: {question}"]
            case "item.completed", {"type": "file_change", "changes": list(changes)}:
                return [f"Editing {change['path']}" for change in changes]
            case "item.completed", {"type": "agent_message" | "reasoning", "text": str(text)} if text.strip():
                return ["Writing its answer" if _parse(text) else text.strip()]
            case "turn.failed", _:
                return [event["error"]["message"]]
        return []


def _parse(text: str) -> Any:
    try:
        return json.loads(text.strip().removeprefix("```json").strip("`"))
    except ValueError:
        return None


def _without_shell(command: str) -> str:
    try:
        words = shlex.split(command[:2000])
    except ValueError:
        return command
    return words[2] if len(words) == 3 and words[1] in ("-c", "-lc") else command


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"{_toml(key)}={_toml(inner)}" for key, inner in value.items()) + "}"
    return json.dumps(value, ensure_ascii=False)
