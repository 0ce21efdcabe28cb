"""The process that talks to an ACP agent for one run, and prints what happens as JSON lines."""
