"""Slack: commands, buttons and messages in; cards and replies out."""
