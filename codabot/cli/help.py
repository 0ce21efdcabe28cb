"""The list of commands in `codabot --help`, grouped by what a person wants to do."""

import inspect

import click

from codabot.service.verbs.help import grouped
from codabot.service.verbs.verb import first_sentence


def write_commands(commands: dict[str, click.Command], formatter: click.HelpFormatter) -> None:
    width = max(map(len, commands))
    for title, names in grouped(commands).items():
        with formatter.section(title):
            formatter.write_dl([(name.ljust(width), _summary(commands[name])) for name in names])


def _summary(command: click.Command) -> str:
    """The first sentence of its help, whole. Click's own summary is cut off at the terminal's width."""
    paragraph = inspect.cleandoc(command.short_help or command.help or "").partition("\n\n")[0]
    return first_sentence(" ".join(paragraph.split()))
