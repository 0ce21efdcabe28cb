"""Hand coding work to Claude Code and Codex from Slack. These modules are internal."""
