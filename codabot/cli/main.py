"""The `codabot` command. A module is imported only when one of its commands runs."""

import errno
import importlib
import sys
from typing import Any

import click

from codabot.tasks.errors import CodaError

TERMINAL_COMMANDS = {
    "start": "start",
    "setup": "setup",
    "doctor": "doctor",
    "demo": "demo",
    "init": "init",
    "take": "take",
    "rebuild": "cleanup",
    "clean": "cleanup",
    "completion": "completion",
    "recall": "knowledge",
    "lint": "knowledge",
    "mcp": "knowledge",
    "transcripts": "transcripts",
    "sync": "sync",
    "open": "page",
    "worker": "worker",
    "service": "service",
    "deploy": "deploy",
}
"""Each terminal-only command, and the module of `codabot.cli` that defines it."""


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        from codabot.service.verbs import VERBS

        return [*VERBS, *TERMINAL_COMMANDS]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in TERMINAL_COMMANDS:
            from codabot.cli.verbs import command_for

            return command_for(cmd_name)
        module = importlib.import_module(f"codabot.cli.{TERMINAL_COMMANDS[cmd_name]}")
        return next(c for c in vars(module).values() if isinstance(c, click.Command) and c.name == cmd_name)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        """Click suggests only among commands that are already loaded."""
        if not ctx.resilient_parsing and self.get_command(ctx, args[0]) is None:
            from difflib import get_close_matches

            if close := get_close_matches(args[0].lower()[:40], self.list_commands(ctx), n=1):
                ctx.fail(f"No such command {args[0]!r}. Did you mean {close[0]!r}?")
        return super().resolve_command(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (CodaError, OSError) as error:
            if isinstance(error, OSError) and error.errno == errno.EPIPE:
                raise
            from codabot.cli.terminal import complain

            complain(error)
            sys.exit(1)


@click.group("codabot", cls=Commands)
@click.version_option(package_name="codabot")
@click.option("--repo", metavar="PATH", help="Act on this repo instead of the current one.")
def main(repo: str | None) -> None:
    """Hand coding work to Claude Code and Codex, and walk away.

    New here? Run `codabot demo`, which needs no account, then `codabot setup`.
    """
