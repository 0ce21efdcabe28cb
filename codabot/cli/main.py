"""The `codabot` command. A module is imported only when one of its commands runs."""

import errno
import sys
from typing import Any

import click

from codabot.tasks.errors import CodaError

TERMINAL_COMMANDS = (
    "start",
    "setup",
    "doctor",
    "demo",
    "init",
    "take",
    "rebuild",
    "clean",
    "completion",
    "recall",
    "lint",
    "mcp",
    "transcripts",
    "sync",
    "open",
    "worker",
    "service",
    "deploy",
)
"""The commands that Slack doesn't have. `_load` imports each."""


def _load(name: str) -> click.Command:  # noqa: C901
    command: click.Command
    match name:
        case "start":
            from codabot.cli.start import start as command
        case "setup":
            from codabot.cli.setup import setup as command
        case "doctor":
            from codabot.cli.doctor import doctor as command
        case "demo":
            from codabot.cli.demo import demo as command
        case "init":
            from codabot.cli.init import init as command
        case "take":
            from codabot.cli.take import take as command
        case "rebuild":
            from codabot.cli.cleanup import rebuild as command
        case "clean":
            from codabot.cli.cleanup import clean as command
        case "completion":
            from codabot.cli.completion import completion as command
        case "recall":
            from codabot.cli.knowledge import recall as command
        case "lint":
            from codabot.cli.knowledge import lint as command
        case "mcp":
            from codabot.cli.knowledge import mcp as command
        case "transcripts":
            from codabot.cli.transcripts import transcripts as command
        case "sync":
            from codabot.cli.sync import sync as command
        case "open":
            from codabot.cli.page import open_ as command
        case "worker":
            from codabot.cli.worker import worker as command
        case "service":
            from codabot.cli.service import service as command
        case "deploy":
            from codabot.cli.deploy import deploy as command
    return command


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        from codabot.service.verbs import VERBS

        return [*VERBS, *TERMINAL_COMMANDS]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in TERMINAL_COMMANDS:
            from codabot.cli.verbs import command_for

            return command_for(cmd_name)
        return _load(cmd_name)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        from codabot.cli.help import write_commands

        found = {name: self.get_command(ctx, name) for name in self.list_commands(ctx)}
        write_commands({name: command for name, command in found.items() if command}, formatter)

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
