"""Redraws the pictures in `docs/images/`: `python -m tests.web.screenshots`.

Given a folder, it draws every page there instead, in both themes and at both widths.
"""

import os
import shutil
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

from codabot.web import tokens
from tests.transcripts.samples import A
from tests.web import big_change, sample_shop
from tests.web.stage import Stage

DOCS = Path(__file__).parents[2] / "docs" / "images"
SIZES = {"wide": {"width": 1280, "height": 840}, "phone": {"width": 390, "height": 844}}
KEPT = [
    ("board", "light", "wide"),
    ("plan", "light", "wide"),
    ("review", "light", "wide"),
]


def draw(stage, browser, folder):
    waiting, done = sample_shop.fill(stage)
    pages = {
        "board": "/ui",
        "plan": stage.page(waiting),
        "changes": stage.page(done, "changes"),
        "log": stage.page(done, "log"),
        "knowledge": "/ui/knowledge",
        "note": f"/ui/knowledge/{stage.repo.key}/docs/solutions/payments/webhooks-repeat.md",
        "transcripts": "/ui/transcripts",
        "hits": "/ui/transcripts?q=queries",
        "reader": f"/ui/transcripts/{A}?turn=7",
        "usage": "/ui/usage",
        "review": "",
    }
    every = [(name, theme, size) for name in pages for theme in ("light", "dark") for size in SIZES]
    page = browser.new_page(device_scale_factor=1 if folder else 1.25)
    page.goto(tokens.signed_in_url())
    for name, theme, size in every if folder else KEPT:
        if not pages[name]:  # made last, so that it is not on the board
            big = stage.page(big_change.finished(stage), "changes")
            pages[name] = f"{big}?file={big_change.WITH_FINDING}#scope"
        page.emulate_media(color_scheme=theme)
        page.set_viewport_size(SIZES[size])
        page.goto(stage.url + pages[name])
        page.screenshot(path=folder / f"{name}-{theme}-{size}.png" if folder else DOCS / f"page-{name}.png")


def main():
    chromium, folder = shutil.which("chromium"), Path(sys.argv[1]) if sys.argv[1:] else None
    with tempfile.TemporaryDirectory() as home:
        path = os.environ["PATH"]
        os.environ.clear()
        os.environ.update(HOME=home, PATH=path)
        with Stage(Path(home), sample_shop.files()) as stage, sync_playwright() as playwright:
            draw(stage, playwright.chromium.launch(executable_path=chromium), folder)


if __name__ == "__main__":
    main()
