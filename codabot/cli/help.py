"""The list of commands in `codabot --help`, grouped by what a person wants to do."""

import inspect

import click

from codabot.service.verbs.verb import first_sentence

GROUPS = {
    "Get started": "demo setup init doctor start open help",
    "Ask for work": "plan work brainstorm ask review schedule",
    "Decide": "approve revise reject say-why answer tell retry take cancel pause resume",
    "Act on a result": "land revert verify fix dismiss post review-again plan-this as-change",
    "See what is happening": "status show logs runs events usage digest",
    "Search notes and transcripts": "search recall history transcripts lint mcp",
    "Choose when you are notified": "quiet focus alerts",
    "Connect and maintain": "service sync keep worker deploy clean rebuild completion",
}
OTHERS = "Other commands"
"""Where a command goes that no group names."""


def write_commands(commands: dict[str, click.Command], formatter: click.HelpFormatter) -> None:
    groups = {title: names.split() for title, names in GROUPS.items()}
    grouped = {name for names in groups.values() for name in names}
    if others := [name for name in commands if name not in grouped]:
        groups[OTHERS] = others
    width = max(map(len, commands))
    for title, names in groups.items():
        with formatter.section(title):
            formatter.write_dl([(name.ljust(width), _summary(commands[name])) for name in names])


def _summary(command: click.Command) -> str:
    """The first sentence of its help, whole. Click's own summary is cut off at the terminal's width."""
    paragraph = inspect.cleandoc(command.short_help or command.help or "").partition("\n\n")[0]
    return first_sentence(" ".join(paragraph.split()))
