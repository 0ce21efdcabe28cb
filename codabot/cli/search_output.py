"""How search results, and the progress of indexing, look in a terminal."""

import sys
from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING

import click

from codabot.cli import terminal

if TYPE_CHECKING:
    from codabot.knowledge.search import Hit

LONG_BUILD = 500


def show_indexing(done: int, total: int) -> None:
    if total >= LONG_BUILD and sys.stderr.isatty():
        line = "" if done == total else f"Indexing documents: {done:,} of {total:,}"
        click.echo(f"\r\x1b[K{line}", nl=False, err=True)
    elif total >= LONG_BUILD:
        _say_once(f"Indexing {total:,} documents…")


@cache
def _say_once(text: str) -> None:
    terminal.say(text, stderr=True)


def print_hits(hits: "Sequence[Hit]") -> None:
    for number, hit in enumerate(hits):
        terminal.say(f"\n{hit.title}" if number else hit.title, bold=True)
        terminal.say(f"  {hit.path} · {hit.labels}", fg="cyan")
        parts = enumerate(map(terminal.printable, hit.parts))
        click.echo("  " + "".join(click.style(p, fg="yellow", bold=True) if n % 2 else p for n, p in parts))
