"""Tasks that build on other tasks: `--after`, plans in parts, and tasks that change the same files."""
