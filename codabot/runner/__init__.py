"""Processes that outlive the bot, each followed through its folder."""
