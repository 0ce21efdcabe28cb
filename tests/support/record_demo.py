"""Records the demo as an animated picture for the README: `python -m tests.support.record_demo`.

It runs the real demo in a terminal. The picture shows its output one message at a time, at a reading pace.
"""

import os
import pty
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from rich.console import Console
from rich.terminal_theme import MONOKAI
from rich.text import Text

PICTURE = Path(__file__).parents[2] / "docs/images/demo.svg"
COLUMNS, ROWS, ROW_PIXELS, WIDTH_PIXELS = 88, 30, 24.4, 1094
SECONDS_PER_MESSAGE, SECONDS_PER_LINE = 1.2, 0.18

TEMPLATE = """\
<svg viewBox="0 0 {WIDTH} {HEIGHT}" xmlns="http://www.w3.org/2000/svg">
<style>
text {{ font: 20px "DejaVu Sans Mono", Menlo, Consolas, monospace }}
{styles}
{ANIMATION}
</style>
<defs>{lines}</defs>
<rect width="100%" height="100%" rx="8" fill="#0c0c0c"/>
<svg x="10" y="10" height="{INNER}"><g class="page">
{backgrounds}{matrix}
<rect class="cover" width="100%" height="{INNER}" y="2" fill="#0c0c0c"/>
</g></svg>
</svg>
"""


def demo_output():
    reader, terminal = pty.openpty()
    env = os.environ | {"COLUMNS": str(COLUMNS), "TERM": "xterm-256color", "TTY_INTERACTIVE": "0"}
    argv = [sys.executable, "-m", "codabot", "demo", "--yes"]
    demo = subprocess.Popen(argv, stdin=subprocess.DEVNULL, stdout=terminal, env=env)
    os.close(terminal)
    output = b""
    with suppress(OSError):  # Linux reports the end of a terminal's output as an error
        while chunk := os.read(reader, 65536):
            output += chunk
    assert demo.wait() == 0, output.decode()
    return Text.from_ansi("$ ./demo\n" + output.decode().replace("\r", ""))


def animation(lines):
    """CSS that uncovers the lines a message at a time, and scrolls to keep the latest in view."""
    ends = [n for n in range(1, len(lines)) if not lines[n].strip() or lines[n].startswith("╭")]
    frames, elapsed, shown = [], 0, 0
    for end in [*ends, len(lines)]:
        frames.append((elapsed, end))
        elapsed += SECONDS_PER_MESSAGE + SECONDS_PER_LINE * (end - shown)
        shown = end
    total, rules = elapsed + 3, []
    for name, offset in (("page", lambda end: min(0, ROWS - end)), ("cover", lambda end: end)):
        steps = "".join(
            f"{100 * at / total:.1f}%{{transform:translateY({offset(end) * ROW_PIXELS:.0f}px)}}"
            for at, end in [*frames, (total, shown)]
        )
        rules += [
            f"@keyframes {name}{{{steps}}}",
            f".{name}{{animation:{name} {total:.0f}s step-end infinite}}",
        ]
    return "\n".join(rules)


def main():
    text = demo_output()
    with Path(os.devnull).open("w") as nowhere:
        console = Console(record=True, width=COLUMNS, file=nowhere)
        console.print(text, no_wrap=True)
    values = {
        "WIDTH": WIDTH_PIXELS,
        "HEIGHT": round(ROWS * ROW_PIXELS) + 24,
        "INNER": round(ROWS * ROW_PIXELS) + 4,
        "ANIMATION": animation(text.plain.splitlines()).replace("{", "{{").replace("}", "}}"),
    }
    template = TEMPLATE
    for name, value in values.items():
        template = template.replace(f"{{{name}}}", str(value))
    PICTURE.write_text(console.export_svg(theme=MONOKAI, code_format=template, unique_id="t"))


if __name__ == "__main__":
    main()
