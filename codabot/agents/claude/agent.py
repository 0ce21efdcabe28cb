"""Claude Code, through `claude -p`."""

import re
import shutil
import subprocess
import sys
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import cache
from pathlib import Path

from codabot.agents.agent import Agent, AgentOutput, AgentRequest, Billing, FailureKind, SandboxPolicy
from codabot.agents.base_commit import BaseCommit
from codabot.agents.claude import command, repo_files, user_settings
from codabot.agents.guidance import some_of
from codabot.tasks.basics import Json, Usage

TROUBLES: dict[str, FailureKind] = {
    "authentication_failed": "sign_in",
    "cloud_credential_error": "sign_in",
    "billing_error": "billing",
    "oauth_org_not_allowed": "billing",
    "account_on_hold": "billing",
    "verification_required": "billing",
    "rate_limit": "usage_limit",
    "error_max_budget_usd": "budget",
    "error_max_structured_output_retries": "invalid",
}
DOING = {
    "Read": "Reading {file_path}",
    "Write": "Writing {file_path}",
    "Edit": "Editing {file_path}",
    "Grep": "Searching for {pattern}",
    "Glob": "Looking for {pattern}",
    "Bash": "Running {command}",
    "WebFetch": "Fetching {url}",
    "StructuredOutput": "Writing its answer",
    "mcp__coda__ask": "Asking: {question}",
    "mcp__coda__request_network": "Asking for the network: {reason}",
}


class Claude(Agent):
    name = "claude"
    bundled = ("claude_agent_sdk", "_bundled/claude")
    install = "Install it from https://claude.com/claude-code."
    sign_in = "Run `claude auth login` on the machine that runs codabot."
    final_events = ["result"]

    def signed_out(self) -> bool:
        return bool(re.search(r'"loggedIn":\s*false', self.ask_cli("auth", "status")))

    def has_sandbox(self) -> bool:
        if sys.platform == "darwin":
            return True
        bwrap = shutil.which("bwrap")
        return bool(bwrap and shutil.which("socat") and _bubblewrap_works(bwrap))

    def without_sandbox(self, allowed_commands: Sequence[str], *, asks: bool) -> tuple[str, str]:
        allowed = "".join(f", `{one}`" for one in allowed_commands)
        detail = (
            "Claude Code has no sandbox here. It may edit its worktree, and run read-only commands"
            f"{allowed} and the repo's checks. It {'asks you about' if asks else 'is denied'} any other."
            " It plans and reviews without a shell."
        )
        programs = {"bubblewrap": "bwrap", "socat": "socat"}
        missing = [package for package, name in programs.items() if not shutil.which(name)]
        return detail, f"Install {' and '.join(missing)}." if missing else ""

    def billing(self) -> Billing | None:
        status = dict(re.findall(r'"(\w+)":\s*"([^"]*)"', self.ask_cli("auth", "status")))
        if status.get("apiProvider", "firstParty") != "firstParty":
            return Billing(f"your {status['apiProvider']} account")
        if variable := user_settings.other_account() or status.get("apiKeySource"):
            has_subscription = user_settings.has_subscription()
            return Billing(f"the key from {variable}, by the token", variable if has_subscription else "")
        if status.get("authMethod") in ("claude.ai", "oauth_token"):
            return Billing("your Claude subscription")
        return None

    def loads(
        self, base: BaseCommit, checkout: Path, mcp_servers: Sequence[str]
    ) -> tuple[list[str], list[str]]:
        phrases = repo_files.guidance_of(base).summary()
        for kind, label in (("agents", "subagents"), ("commands", "commands")):
            if names := [name.removesuffix(".md") for name in repo_files.markdown_in(base, kind)]:
                phrases.append(f"{label} {some_of(names)}")
        return phrases, list(repo_files.mcp_servers(base, checkout, mcp_servers))

    def command(
        self, call: AgentRequest, policy: SandboxPolicy, folder: Path
    ) -> tuple[list[str], dict[str, str]]:
        sandboxed = (call.shell or not call.read_only) and self.has_sandbox()
        arguments, variables = command.build(call, policy, folder, sandboxed=sandboxed)
        return [self.binary, *arguments], variables

    def interactive(self, session: str | None) -> list[str]:
        return [self.binary, *([f"--resume={session}"] if session else [])]

    def read(self, event: Json, report: AgentOutput) -> None:
        match event:
            case {"type": "system", "subtype": "init", "session_id": str(session)}:
                report.session = session
                report.subscription = (
                    event.get("apiKeySource") == "none" and not user_settings.other_account()
                )
            case {"type": "system", "subtype": "api_retry"}:
                report.activity = "Waiting for the API, which is having trouble"
                # It would go on for three minutes. One refusal may be a token being refreshed.
                if event.get("error") == "authentication_failed" and event.get("attempt", 0) > 1:
                    report.trouble = "sign_in"
            case {"type": "rate_limit_event", "rate_limit_info": {"status": "rejected", "resetsAt": int(at)}}:
                report.resets_at = datetime.fromtimestamp(at, UTC)
            case {"type": "assistant", "error": str(error)}:
                report.trouble = TROUBLES.get(error, "passing")
            case {"type": "assistant", "message": dict(message)}:
                self._read_message(message, report)
                report.activity = next(reversed(self.transcribe(event)), report.activity)
            case {"type": "result"}:
                self._read_result(event, report)

    def _read_message(self, message: Json, report: AgentOutput) -> None:
        if message.get("model") == "<synthetic>":
            return
        report.responded, report.trouble = True, None
        used = message.get("usage") or {}
        kinds = ("input", "output", "cache_creation_input", "cache_read_input")
        new, output, written, read = (used.get(f"{kind}_tokens") or 0 for kind in kinds)
        report.streamed[message.get("id", "")] = Usage(new, output, written, read)
        for block in message.get("content", []):
            if block.get("name") in ("Write", "Edit"):
                report.written.add(block["input"].get("file_path", ""))
            elif block.get("name") == "ExitPlanMode":
                report.stray_plan = str(block["input"].get("plan", ""))

    def _read_result(self, event: Json, report: AgentOutput) -> None:
        models = (event.get("modelUsage") or {}).values()
        kinds = ("input", "output", "cacheCreationInput", "cacheReadInput")
        new, output, written, read = (sum(m.get(f"{kind}Tokens", 0) for m in models) for kind in kinds)
        dollars = round(event.get("total_cost_usd") or 0.0, 6)
        if models or dollars:
            report.total = Usage(new, output, written, read, dollars, report.subscription)
        report.text = event.get("result") or ""
        report.answer = event.get("structured_output", report.answer)
        for denial in event.get("permission_denials") or []:
            report.denied.append(denial["tool_name"])
            report.stray_plan = (denial.get("tool_input") or {}).get("plan", report.stray_plan)
        if event.get("is_error"):
            report.error = report.text or "\n".join(event.get("errors") or [])
            report.trouble = TROUBLES.get(event.get("subtype", ""), report.trouble)
            if "No conversation found" in report.error:
                report.trouble = "lost_session"

    def transcribe(self, event: Json) -> list[str]:
        if event.get("type") != "assistant":
            return []
        lines = []
        for block in event["message"].get("content", []):
            if block.get("type") == "text":
                lines.append(block["text"].strip())
            elif block.get("type") == "tool_use":
                try:
                    lines.append(DOING[block["name"]].format_map(block["input"]))
                except KeyError:
                    lines.append(f"Using {block['name']}")
        return [line for line in lines if line]

    def printed(self, event: Json) -> str:
        """A result doesn't name its tool. Only Bash's has `stdout`, and any tool's error is worth showing."""
        if event.get("type") != "user":
            return ""
        details = event.get("tool_use_result")
        is_command = isinstance(details, dict) and "stdout" in details
        texts = []
        for block in event["message"]["content"]:
            if block["type"] == "tool_result" and (is_command or block.get("is_error")):
                content = block.get("content") or ""
                texts += [content] if isinstance(content, str) else [part.get("text", "") for part in content]
        return "\n".join(texts)


@cache
def _bubblewrap_works(bwrap: str) -> bool:
    """Containers and hardened kernels often have the program but refuse it namespaces."""
    argv = [bwrap, "--ro-bind", "/", "/", "--unshare-net", "--unshare-pid", "--proc", "/proc", "true"]
    return subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, check=False).returncode == 0


AGENT = Claude()
