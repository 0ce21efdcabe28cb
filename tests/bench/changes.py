"""How fast a change to 300 files opens in Chromium, against a change to three.

    python -m tests.bench.changes

Each time runs from asking for the page until its script has run and the first diff is painted. Every
opening is a first one: the bot has forgotten the list of files. The two kinds take turns, so that load
affects both alike. CPU time is that of the bot, git and the page's main thread, and depends less on load.
"""

import os
import resource
import shutil
import statistics
import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

from codabot.service import changed_files
from codabot.web import tokens
from tests.web import big_change
from tests.web.stage import Stage

ROUNDS = 15
SIZES = {"desk": {"width": 1280, "height": 840}, "phone": {"width": 390, "height": 844}}
PAINTED = """() => new Promise((done) => {
    if (!document.querySelector('.diff .added') || !position.textContent) throw 'It is not drawn.';
    requestAnimationFrame(() => setTimeout(() => done(performance.now())));
})"""


def opening(page, address):
    """Milliseconds on the clock, and of CPU."""
    page.goto("about:blank")
    changed_files.between.cache_clear()
    devtools = page.context.new_cdp_session(page)
    devtools.send("Performance.enable", {"timeDomain": "threadTicks"})
    before = cpu_seconds()
    page.goto(address)
    painted = page.evaluate(PAINTED)
    used = cpu_seconds() - before
    metrics = {one["name"]: one["value"] for one in devtools.send("Performance.getMetrics")["metrics"]}
    devtools.detach()
    return painted, (used + metrics["TaskDuration"]) * 1000


def cpu_seconds():
    """This thread only drives the browser, so it is left out."""
    git = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() - time.thread_time() + git.ru_utime + git.ru_stime


def next_file(page):
    start = time.perf_counter()
    shown = page.locator("#panel .file").get_attribute("id")
    page.keyboard.press("j")
    page.wait_for_function("id => !document.getElementById(id)", arg=shown)
    return (time.perf_counter() - start) * 1000


def measure(stage, page):
    tasks = [big_change.finished(stage, count, f"files-{count}") for count in (3, 300)]
    addresses = [stage.url + stage.page(task, "changes") for task in tasks]
    page.goto(tokens.signed_in_url())
    for name, size in SIZES.items():
        page.set_viewport_size(size)
        rounds = [[opening(page, address) for address in addresses] for _ in range(ROUNDS + 1)][1:]
        for column, what in enumerate(("time", "CPU")):
            small, big = (statistics.median(pair[kind][column] for pair in rounds) for kind in (0, 1))
            print(f"{name}, {what}: {big:.0f} ms against {small:.0f} ms = {big / small:.2f}x (target: 2x)")
        screens = page.evaluate("document.documentElement.scrollHeight") / size["height"]
        step = statistics.median(next_file(page) for _ in range(ROUNDS))
        print(f"{name}: the page is {screens:.1f} screens long, and the next file takes {step:.0f} ms")


def main():
    chromium, path = shutil.which("chromium"), os.environ["PATH"]
    with tempfile.TemporaryDirectory() as home:
        os.environ.clear()
        os.environ.update(HOME=home, PATH=path)
        with Stage(Path(home)) as stage, sync_playwright() as playwright:
            measure(stage, playwright.chromium.launch(executable_path=chromium).new_page())


if __name__ == "__main__":
    main()
