"""Branches, worktrees and commits."""
