"""The registry of agents. Settings, routing, labels, the doctor, workers and the archive all follow it."""

AGENT_LABELS = {
    "claude": "Claude Code",
    "codex": "Codex",
}
"""Each agent's name, which is also that of its package in `codabot/agents/`, and what people call it."""
