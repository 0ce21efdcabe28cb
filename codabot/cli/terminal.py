"""What commands share: the `--repo` and `--json` options, and ways to print untrusted text."""

import json
import sys
from collections.abc import Mapping, Sequence
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from codabot.config.ansi import printable as printable
from codabot.config.secrets import redact_values

if TYPE_CHECKING:
    from rich.console import Console


repo_option = click.option(
    "--repo", metavar="PATH", help="Act on this repo instead of the current one.", expose_value=False,
    callback=lambda ctx, _, value: ctx.meta.update({"repo": value} if value else {}),
)  # fmt: skip
json_option = click.option("--json", "as_json", is_flag=True, help="Print a JSON array, and nothing else.")


class Count(click.ParamType):  # type: ignore[type-arg]  # click 8.2 has no ParamType[int]
    """A whole number from 1 up. Unlike with `IntRange`, help doesn't show its very high limit."""

    name = "n"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        return int(click.IntRange(1, 10**9).convert(value, param, ctx))


def chosen_folder() -> Path:
    """The folder named by `--repo`, before or after the command, or else the current one."""
    ctx = click.get_current_context()
    return Path(ctx.meta.get("repo") or ctx.find_root().params.get("repo") or ".").expanduser()


@cache
def console(*, stderr: bool = False) -> "Console":
    from rich.console import Console

    return Console(stderr=stderr, markup=False, highlight=False, emoji=False)


def say(text: str, *, stderr: bool = False, **style: Any) -> None:
    click.secho(printable(text), err=stderr, **style)


def complain(error: Exception) -> None:
    click.echo(click.style("Error: ", fg="red", bold=True) + printable(str(error)), err=True)


def print_json(rows: Sequence[Mapping[str, Any]]) -> None:
    click.echo(json.dumps(redact_values(rows), indent=2, default=lambda value: value.isoformat()))


def print_markdown(text: str) -> None:
    """Print markdown: rendered on a terminal, and unchanged anywhere else."""
    if not sys.stdout.isatty():
        say(text)
        return
    from rich.markdown import Markdown

    console().print(Markdown(printable(text), hyperlinks=False))


def print_table(rows: Sequence[Mapping[str, Any]], columns: Sequence[str]) -> None:
    """Aligned columns. No cell is cut or wrapped, so ids can be copied and lines can be piped."""
    from rich.cells import cell_len

    def cell(value: Any) -> str:
        if isinstance(value, datetime):
            local = value.astimezone()
            return f"{local:%b %d {'' if local.year == datetime.now(local.tzinfo).year else '%Y '}%H:%M:%S}"
        return "" if value is None else " ".join(printable(str(value)).split())

    table = [[name.upper().replace("_", " ") for name in columns]]
    table += [[cell(row[name]) for name in columns] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*table, strict=True)]
    for number, line in enumerate(table):
        padded = (text + " " * (width - cell_len(text)) for text, width in zip(line, widths, strict=True))
        click.secho("  ".join(padded).rstrip(), bold=number == 0)
