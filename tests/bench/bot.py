"""The running bot beside a Bolt app that only acks: acks under load, idling, and a long history.

    python -m tests.bench.bot [--commands 500] [--idle 60]

The bot has 1,000 tasks and 100,000 events stored, and its page open: a client holds the live stream.
"""

import argparse
import subprocess
import sys
import sysconfig
import tempfile
import threading
import time
from datetime import timedelta
from pathlib import Path
from statistics import quantiles

import httpx
import psutil

from codabot.demo.slack import FakeSlack
from codabot.state import journal
from codabot.tasks.basics import CODABOT, Actor, utcnow
from codabot.tasks.entry import Entry
from tests.bench.loop import report, timed
from tests.support import fake_agent
from tests.support.waiting import until
from tests.support.world import World

BARE_BOLT = """
import os
from slack_bolt import App
from slack_bolt.adapter.socket_mode.websocket_client import SocketModeHandler
from slack_sdk import WebClient
app = App(client=WebClient(os.environ["SLACK_BOT_TOKEN"], os.environ["SLACK_API_URL"]))
app.command("/coda")(lambda ack: ack())
SocketModeHandler(app).start()
"""
STREAMING = "while True: say(f'Line {time.time()} ' + 'x' * 500); time.sleep(0.1)"
COMMANDS = ("status", "help", "runs --since 1h", "show old-00500", "events --plan old-00007")


def store_history(world, first, last):
    """Cancelled tasks of 100 events each."""
    (folder := world.repo_state() / "journals").mkdir(parents=True, exist_ok=True)
    for number in range(first, last):
        name, at = f"2026-01-01-old-{number:05}", utcnow() - timedelta(days=30, minutes=number)
        opening = {
            "kind": "change",
            "title": f"Old task {number}",
            "request": "x" * 500,
            "branch": f"coda/{name}",
        }
        kinds = [("task_created", opening), *[("notice", {"text": "x" * 100})] * 97]
        kinds += [("task_cancelled", {}), ("task_released", {})]
        entries = (
            Entry(10**6 + number * 100 + n, name, n + 1, at, kind, CODABOT if n else Actor("cli"), data)
            for n, (kind, data) in enumerate(kinds)
        )
        (folder / f"{name}.jsonl").write_bytes(b"".join(map(journal.encode, entries)))
    world.cli("status")


def open_page(world):
    url = httpx.URL(until(lambda: world.cli("open", "--print", ok=None).stdout.strip()))
    client = httpx.Client(
        base_url=url.copy_with(raw_path=b"/"), follow_redirects=True, timeout=None, trust_env=False
    )
    client.get(url).raise_for_status()

    def listen():
        try:
            with client.stream("GET", "/ui/changes") as stream:
                stream.raise_for_status()
                for line in stream.iter_lines():
                    if line.startswith("data:"):  # as the page does
                        client.get("/ui")
        except httpx.TransportError:
            return

    threading.Thread(target=listen, daemon=True).start()
    return client


def visit_every_page(world, client):
    task = f"/ui/tasks/{world.repo_state().name}/2026-01-01-old-00007"
    sections = [f"/ui/{name}" for name in ("plans", "knowledge", "transcripts", "usage")]
    for path in (*sections, task, *(f"{task}/{tab}" for tab in ("plan", "changes", "log"))):
        client.get(path).raise_for_status()


def idle(world, bare, seconds):
    time.sleep(10)
    bot = psutil.Process(world.bot.pid)
    before = sum(bot.cpu_times()[:4])
    time.sleep(seconds)
    share = (sum(bot.cpu_times()[:4]) - before) / seconds
    ours, theirs = (psutil.Process(p.pid).memory_info().rss / 2**20 for p in (world.bot, bare))
    print(f"Idle memory: {ours:.0f} MiB against {theirs:.0f} MiB = {ours / theirs:.2f}x (target: at most 3x)")
    print(f"Idle CPU: {share:.2%} of a core (target: under 1%)")


def acks(world, bare_slack, runs, count):
    for n in range(20):
        world.slack.slash(f"plan thing {n}")
    until(lambda: len(runs()) == 20)
    ours, theirs = [], []
    for n in range(count):
        for slack, times in ((world.slack, ours), (bare_slack, theirs)):
            times.append(slack.slash(COMMANDS[n % len(COMMANDS)]).seconds * 1000)
            time.sleep(0.025)
    for name, cut, target in (("p50", 49, 1.1), ("p99", 98, 5)):
        mine, bare = (quantiles(times, n=100)[cut] for times in (ours, theirs))
        print(
            f"Ack {name}: {mine:.1f} against {bare:.1f} ms = {mine / bare:.2f}x (target: at most {target}x)"
        )


def start_up(world):
    start = time.perf_counter()
    world.start()
    seconds = time.perf_counter() - start
    world.stop()
    return seconds


def history(folder):
    with World(folder / "small") as small, World(folder / "large") as large:
        store_history(small, 0, 1000)
        store_history(large, 0, 10_000)
        status = [[timed(w, "-m", "codabot", "status") for w in (large, small)] for _ in range(10)]
        report("`status` with ten times the history", status[1:], 2)
        report(
            "Start-up with ten times the history",
            [[start_up(w) for w in (large, small)] for _ in range(6)][1:],
            2,
        )


def compile_all():
    """A process that compiles its imports keeps about 10 MiB more, which would skew either side."""
    folders = (sysconfig.get_path("purelib"), Path(journal.__file__).parents[1])
    subprocess.run([sys.executable, "-m", "compileall", "-qq", *folders], check=False)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--commands", type=int, default=500)
    parser.add_argument("--idle", type=int, default=60, help="seconds")
    options = parser.parse_args()
    compile_all()
    with tempfile.TemporaryDirectory() as folder:
        with World(Path(folder) / "busy") as world, FakeSlack() as bare_slack:
            runs = fake_agent.install(world, STREAMING)
            world.settings(agents={"max_parallel": 20})
            store_history(world, 0, 1000)
            bare = subprocess.Popen([sys.executable, "-c", BARE_BOLT], env=world.env | bare_slack.environment)
            world.callback(bare.wait)
            world.callback(bare.kill)
            bare_slack.wait_connected()
            world.start()
            client = open_page(world)
            idle(world, bare, options.idle)
            visit_every_page(world, client)
            print("With every page visited:")
            idle(world, bare, options.idle)
            acks(world, bare_slack, runs, options.commands)
        history(Path(folder))


if __name__ == "__main__":
    main()
