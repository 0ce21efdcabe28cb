"""What programs print for a terminal and not for a reader."""

SEQUENCE = r"\x1b\[[0-?]*[ -/]*[@-~]"
"""The pattern of a colour or cursor code."""
