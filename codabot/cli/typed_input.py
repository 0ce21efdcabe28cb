"""What only a terminal can give a verb: text from standard input, and files from this machine."""

import codecs
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import click

from codabot.cli import terminal
from codabot.tasks.errors import CodaError

STDIN = "-"
LARGEST_TEXT_BYTES = 1_000_000


def attach_option() -> click.Option:
    return click.Option(
        ["--attach"],
        multiple=True,
        type=click.Path(exists=True, dir_okay=False, allow_dash=True),
        metavar="FILE",
        help="Give the agent this file, such as a screenshot or a log. It can be repeated. Terminal only.",
    )


def attached(names: Sequence[str]) -> dict[str, bytes]:
    from codabot.service import attachments

    with ExitStack() as files:
        return attachments.read(
            [
                ("stdin.txt", sys.stdin.buffer)
                if name == STDIN
                else (Path(name).name, files.enter_context(Path(name).open("rb")))
                for name in names
            ]
        )


def text_from_stdin() -> str:
    if sys.stdin is None:
        return ""
    if sys.stdin.isatty():
        terminal.say("Type the text, and end it with Ctrl-D.", stderr=True)
    data = sys.stdin.buffer.read(LARGEST_TEXT_BYTES + 1)
    if len(data) > LARGEST_TEXT_BYTES:
        raise CodaError(f"Standard input is over {LARGEST_TEXT_BYTES:,} bytes.", "Use `--attach -` for it.")
    is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        return data.decode("utf-16" if is_utf16 else "utf-8-sig")
    except UnicodeDecodeError:
        raise CodaError("Standard input is not UTF-8 text.", "Use `--attach FILE` for a file.") from None
