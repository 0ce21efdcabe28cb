"""Import and `usage` beside agentsview and ccusage, on copies of real Claude Code transcripts.

    python -m tests.bench.transcripts PROJECTS --agentsview PROGRAM --ccusage PROGRAM [--tenfold]

PROJECTS is a folder like `~/.claude/projects`. It is copied with fresh ids until there are about 200 MB.
agentsview is on PyPI and ccusage on npm. Every program runs with a throwaway home and no network (`unshare`),
so this needs Linux. Memory is the sum of the peaks of a program's processes.
"""

import contextlib
import json
import re
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path
from typing import NamedTuple

import click
import psutil

CODABOT = [Path(sys.executable).with_name("codabot"), "transcripts"]
QUIET = {"DO_NOT_TRACK": "1", "AGENTSVIEW_NO_DAEMON": "1", "AGENTSVIEW_DISABLE_UPDATE_CHECK": "1"}
COUNTS = {
    "input": "inputTokens",
    "output": "outputTokens",
    "cache_write": "cacheCreationTokens",
    "cache_read": "cacheReadTokens",
}
IDS = re.compile(
    rb"(?<![0-9a-f])[0-9a-f]{3}(?=[0-9a-f]{5}-[0-9a-f]{4}-[0-9a-f]{4}-)|(?<=msg_|req_)\w{3}|(?<=agent-)"
)
INDEXED = """\
  codabot archives every byte, and can search all of messages, thinking, tool calls and tool results.
  agentsview can search messages and tool calls, and skips old subagent files."""


class Run(NamedTuple):
    seconds: float
    cpu: float
    mib: float
    output: bytes


def multiply(projects, target, copies):
    for source in projects.rglob("*.jsonl"):
        name, data = IDS.split(bytes(source.relative_to(projects))), IDS.split(source.read_bytes())
        for number in range(copies):
            fresh = b"%03x" % number
            path = target / fresh.join(name).decode()
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(fresh.join(data))


def new_home(scratch, projects):
    home = Path(tempfile.mkdtemp(dir=scratch))
    (home / ".claude").mkdir()
    (home / ".claude/projects").symlink_to(projects)
    return home


def measure(argv, home, *, memory=True):
    env = {"HOME": str(home), "PATH": "/usr/local/bin:/usr/bin:/bin", **QUIET}
    peaks, done = {}, threading.Event()

    def watch():
        while memory and not done.wait(0.1):
            with contextlib.suppress(psutil.Error, OSError, TypeError):
                for one in (child, *child.children(recursive=True)):
                    peaks[one.pid] = int(
                        re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{one.pid}/status").read_text())[1]
                    )

    before, began = psutil.Process().cpu_times(), time.perf_counter()
    child = psutil.Popen(["unshare", "-rn", *argv], env=env, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    threading.Thread(target=watch).start()
    output, errors = child.communicate()
    seconds, after = time.perf_counter() - began, psutil.Process().cpu_times()
    done.set()
    assert child.returncode == 0, errors
    cpu = after.children_user + after.children_system - before.children_user - before.children_system
    return Run(seconds, cpu, sum(peaks.values()) / 1024, output)


def compare(title, ours, theirs, peer):
    print(title)
    for name, runs in (("codabot", ours), (peer, theirs)):
        seconds, cpu, mib = (statistics.median(run[field] for run in runs) for field in range(3))
        print(f"  {name:<11}{seconds:7.2f} s {cpu:7.2f} CPU s" + f" {mib:5.0f} MiB" * bool(mib))
    ratios = sorted(b.seconds / a.seconds for a, b in zip(ours, theirs, strict=True))
    print(f"  {statistics.median(ratios):.1f}x as fast (pairs: {ratios[0]:.1f} to {ratios[-1]:.1f})")
    print(
        f"  {statistics.median(b.cpu / a.cpu for a, b in zip(ours, theirs, strict=True)):.1f}x less CPU time"
    )


def check_totals(title, home, ccusage):
    rows = json.loads(measure([*CODABOT, "usage", "--json"], home).output)
    theirs = json.loads(measure(ccusage, home).output)["totals"]
    ours = [sum(row[name] for row in rows) for name in COUNTS]
    assert ours == [theirs[name] for name in COUNTS.values()], (ours, theirs)
    print(f"{title}: the four totals equal ccusage's: {ours}")


@click.command()
@click.argument("projects", type=click.Path(exists=True, resolve_path=True, path_type=Path))
@click.option("--agentsview", required=True, type=click.Path(exists=True, resolve_path=True))
@click.option("--ccusage", required=True, type=click.Path(exists=True, resolve_path=True))
@click.option("--rounds", default=3)
@click.option("--tenfold", is_flag=True, help="Also import 2 GB, to see whether memory grows.")
def main(projects, agentsview, ccusage, rounds, tenfold):
    ccusage = [ccusage, "claude", "daily", "--offline", "--json"]
    size = sum(path.stat().st_size for path in projects.rglob("*.jsonl"))
    copies = max(round(200e6 / size), 1)
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        measure([*CODABOT, "import"], home := new_home(scratch, projects))
        check_totals("As given", home, ccusage)
        multiply(projects, scratch / "once", copies)
        ours, theirs = [], []
        for _ in range(rounds):
            theirs.append(measure([agentsview, "sync"], new_home(scratch, scratch / "once")))
            ours.append(measure([*CODABOT, "import"], home := new_home(scratch, scratch / "once")))
        compare(f"Full import of {size * copies / 1e6:.0f} MB", ours, theirs, "agentsview")
        print(INDEXED)
        archive = sum(path.stat().st_size for path in (home / ".local/share/coda/archive").rglob("*.zst"))
        index = (home / ".local/share/coda/transcripts.db").stat().st_size
        again = measure([*CODABOT, "import"], home).seconds
        print(f"  archive {archive / 1e6:.0f} MB, index {index / 1e6:.0f} MB; with nothing new {again:.2f} s")
        check_totals("Multiplied", home, ccusage)
        commands = ([*CODABOT, "usage", "--json"], ccusage)
        pairs = [[measure(argv, home, memory=False) for argv in commands] for _ in range(5 * rounds)]
        compare("Usage by day", *zip(*pairs, strict=True), "ccusage")
        if tenfold:
            multiply(projects, scratch / "tenfold", copies * 10)
            large = measure([*CODABOT, "import"], new_home(scratch, scratch / "tenfold"))
            growth = large.mib / statistics.median(run.mib for run in ours)
            print(f"Ten times the size: {large.cpu:.0f} CPU s, {large.mib:.0f} MiB, {growth:.2f}x the memory")


if __name__ == "__main__":
    main()
