"""Claude Code: its command line, output, transcript format and session paths."""
