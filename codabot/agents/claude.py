"""Claude Code, through `claude -p`."""

import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from pathlib import Path

from codabot.agents.agent import Agent, AgentOutput, AgentRequest, FailureKind, SandboxPolicy, ask_server
from codabot.tasks.basics import Json, Usage
from codabot.tasks.records import Grant

READ_TOOLS = "Read,Grep,Glob"
"""No Bash: the user's own allow rules would let a command write anywhere."""
WORK_TOOLS = f"{READ_TOOLS},Bash,Edit,Write,NotebookEdit,Task,Skill,WebFetch,WebSearch"
"""Not those that schedule later work, leave the worktree, or ask a person in a way that nobody would see."""
MANAGED_SETTINGS = (Path("/etc/claude-code"), Path("/Library/Application Support/ClaudeCode"))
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
}


class Claude(Agent):
    name = "claude"
    label = "Claude Code"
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

    def command(
        self, call: AgentRequest, policy: SandboxPolicy, folder: Path
    ) -> tuple[list[str], dict[str, str]]:
        prompts = policy.ask_permission and not call.read_only
        # No rule matches a check that has a pipe, a redirection or a variable in front.
        checks = [Grant("Bash", check, once=False) for check in call.checks]
        server: Json = ask_server(folder, [*call.grants, *checks]) | {"alwaysLoad": True}
        server["args"] += ["--permit"] * prompts
        argv = [self.binary, "-p", "--output-format", "stream-json", "--verbose"]
        argv += ["--json-schema", json.dumps(call.schema)]
        # The worktree's own settings, hooks and MCP servers may have been written by an agent.
        argv += ["--setting-sources", "user", "--settings", json.dumps(self._settings(call, policy))]
        argv += ["--strict-mcp-config", "--mcp-config", json.dumps({"mcpServers": {"coda": server}})]
        argv += ["--permission-mode", "dontAsk" if call.read_only else "acceptEdits"]
        argv += ["--tools", READ_TOOLS if call.read_only else WORK_TOOLS]
        argv += ["--permission-prompt-tool", "mcp__coda__permit"] if prompts else []
        argv += [f"--model={call.model}"] if call.model else []
        argv += [f"--resume={call.resume}"] if call.resume else []
        argv += ["--max-budget-usd", f"{max(call.max_dollars, 0.0001):.4f}"] if call.max_dollars else []
        return argv, {"CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1", "TMPDIR": str(policy.scratch)}

    def _settings(self, call: AgentRequest, policy: SandboxPolicy) -> Json:
        allow = ["mcp__coda__ask", *(f"Read(/{path}/**)" for path in call.readable)]
        deny = [f"Read(/{path}{inside})" for path in policy.secrets for inside in ("", "/**")]
        settings: Json = {"permissions": {"allow": allow, "deny": deny}}
        # The plugin tells of the owner's everyday sessions, and others may read what this run says.
        settings["enabledPlugins"] = {"codabot@skills-dir": False}
        if call.read_only:
            return settings
        if not self.has_sandbox():
            allow += [_bash_rule(check) for check in call.checks]
            allow += [_bash_rule(command, " *") for command in policy.allowed_commands]
            return settings
        # Even in its sandbox, it would stop to ask about any loop, here-document or `$(…)`.
        allow += [] if _exempts_commands() else ["Bash"]
        return settings | {
            "sandbox": {
                "enabled": True,
                "failIfUnavailable": True,
                "autoAllowBashIfSandboxed": True,
                "allowUnsandboxedCommands": False,
                "filesystem": {
                    "allowWrite": [str(path) for path in (*policy.writable, policy.scratch)],
                    "denyWrite": [str(policy.git_directory)],
                    "denyRead": [str(path) for path in policy.secrets],
                },
                "network": {"allowedDomains": ["*"] if policy.network else [], "allowLocalBinding": True},
            }
        }

    def interactive(self, session: str | None) -> list[str]:
        return [self.binary, *([f"--resume={session}"] if session else [])]

    def read(self, event: Json, report: AgentOutput) -> None:
        match event:
            case {"type": "system", "subtype": "init", "session_id": str(session)}:
                report.session = session
                report.subscription = event.get("apiKeySource") == "none"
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


def _bash_rule(command: str, rest: str = "") -> str:
    return "Bash(" + re.sub(r"([\\()*])", r"\\\1", command) + rest + ")"


def _exempts_commands() -> bool:
    """Whether any settings may let a command out of the sandbox. Such a list can't be overridden."""
    own = Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude")
    for folder in (own, *MANAGED_SETTINGS):
        for path in (*folder.glob("*settings.json"), *folder.glob("managed-settings.d/*.json")):
            with suppress(OSError):
                if re.search(rb'"excludedCommands"\s*:\s*\[\s*"', path.read_bytes()):
                    return True
    return False


@cache
def _bubblewrap_works(bwrap: str) -> bool:
    """Containers and hardened kernels often have the program but refuse it namespaces."""
    argv = [bwrap, "--ro-bind", "/", "/", "--unshare-net", "--unshare-pid", "--proc", "/proc", "true"]
    return subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, check=False).returncode == 0
