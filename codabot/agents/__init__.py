"""Claude Code and Codex: their command lines, and what their output means."""
