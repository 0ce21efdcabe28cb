"""The agents' names. Settings, routing, labels, the doctor, workers and the archive all follow these."""

AGENT_NAME = r"[a-z][a-z0-9_-]{0,31}"
"""The form of any agent's name. Users add names, and a journal may hold one that is no longer defined."""

PACKAGED_AGENTS = {
    "claude": "Claude Code",
    "codex": "Codex",
}
"""The agents that have a package of their name in `codabot/agents/`, and what people call each."""

ACP_AGENTS = {
    "opencode": "OpenCode",
    "gemini": "Gemini CLI",
    "goose": "Goose",
    "copilot": "Copilot CLI",
    "qwen": "Qwen Code",
}
"""The agents that speak the Agent Client Protocol and need no settings."""

BUILT_IN_AGENTS = (*PACKAGED_AGENTS, *ACP_AGENTS)

RESERVED_NAMES = ("other", "forgotten")
"""`other` is a choice in `routing`, and `forgotten` a folder beside the agents' in the transcript archive."""


class _Labels(dict[str, str]):
    def __missing__(self, name: str) -> str:
        return ACP_AGENTS.get(name, name)


AGENT_LABELS = _Labels(PACKAGED_AGENTS)
"""What people call an agent. Any name can be looked up, but only the packaged agents are listed."""
