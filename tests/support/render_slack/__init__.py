"""Block Kit drawn to a PNG, to judge a layout without a workspace. It is a likeness of Slack, not Slack.

Needs npm and chromium on PATH, and a colour emoji font. The npm packages go to a temp folder at first use.
The library misdraws three things: a link after `&lt;`, asterisks in fenced mrkdwn, and mentions in markdown.
"""

import hashlib
import json
import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import sync_playwright

from codabot.demo.slack.wire import message_json
from codabot.demo.slack.workspace import Message, View, Workspace

PHONE, DESKTOP = 390, 720
SHEET_COLUMNS, SHEET_HEIGHT = 4, 1000
SOURCES = [Path(__file__).with_name(name) for name in ("package.json", "page.jsx", "page.css")]


def render(payloads, out_png, width=PHONE, *, side_by_side=False):
    """Draw messages, modals and Home views, one under another.

    Each is Slack's JSON for it, a bare list of blocks, or the stand-in's `Message` or `View`.
    """
    payloads = list(payloads)
    columns = len(payloads) if side_by_side else 1
    with _drawn(payloads, width * columns, 2) as page:
        if side_by_side:
            page.add_style_tag(
                content=f"main {{ display: grid; grid: auto / repeat({columns}, {width}px); }}"
            )
        page.screenshot(path=out_png, full_page=True)


def render_sheets(payloads, folder, name):
    """Draw them at a phone's width, in columns, on as many sheets as it takes."""
    wide = PHONE * SHEET_COLUMNS
    with _drawn(payloads, wide, 1) as page:
        page.add_style_tag(
            content=f"main {{ width: {wide}px; height: {SHEET_HEIGHT}px; column-width: {PHONE}px;"
            " column-gap: 0; column-fill: auto; } main > * { break-inside: avoid; outline: 1px solid #ccc; }"
        )
        for number, left in enumerate(
            range(0, page.evaluate("document.documentElement.scrollWidth"), wide), 1
        ):
            area = {"x": left, "y": 0, "width": wide, "height": SHEET_HEIGHT}
            page.screenshot(path=Path(folder, f"{name}-{number}.png"), clip=area, full_page=True)


@contextmanager
def _drawn(payloads, width, scale):
    bundle = _bundle()
    workspace = Workspace()
    names = {
        "users": [{"id": user.id, "name": user.name} for user in workspace.users.values()],
        "channels": [{"id": channel.id, "name": channel.name} for channel in workspace.channels.values()],
    }
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=_program("chromium"))
        page = browser.new_page(
            viewport={"width": width, "height": 40}, device_scale_factor=scale, offline=True
        )
        errors = []
        page.on("pageerror", lambda error: errors.append(error.message))
        page.set_content("<!doctype html><main></main>")
        page.add_style_tag(path=bundle / "page.css")
        page.add_script_tag(path=bundle / "page.js")
        page.evaluate("([payloads, names]) => draw(payloads, names)", [_drawable(payloads), names])
        page.evaluate("() => new Promise(requestAnimationFrame).then(() => document.fonts.ready)")
        if errors:
            raise ValueError(f"These blocks could not be drawn: {errors[0]}")
        yield page
        browser.close()


def _drawable(payloads):
    """The library leaves `verbatim` text unformatted. In Slack, that only turns automatic links off."""
    text = json.dumps(list(map(_as_json, payloads)))
    return json.loads(text, object_hook=lambda item: {k: v for k, v in item.items() if k != "verbatim"})


def _as_json(payload):
    if isinstance(payload, Message):
        return {**message_json(payload), "ephemeral": bool(payload.visible_to)}
    if isinstance(payload, View):
        return payload.payload
    return {"blocks": payload} if isinstance(payload, list) else payload


def _program(name):
    if path := shutil.which(name):
        return path
    raise SystemExit(f"{name} is not on PATH. Install it, then try again.")


def _bundle():
    """The folder with the built page, which is built again whenever its sources change."""
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in SOURCES)).hexdigest()[:16]
    bundle = Path(tempfile.gettempdir()) / f"codabot-render-slack-{os.getuid()}-{digest}"
    if not bundle.exists():
        with tempfile.TemporaryDirectory() as folder:
            for path in SOURCES:
                shutil.copy(path, folder)
            install = [
                _program("npm"),
                "install",
                "--ignore-scripts",
                "--no-audit",
                "--no-fund",
                "--loglevel=error",
            ]
            build = ["node_modules/.bin/esbuild", "page.jsx", "--bundle", "--minify", "--jsx=automatic"]
            build += [
                "--outdir=built",
                "--loader:.woff2=dataurl",
                "--loader:.woff=empty",
                "--log-level=error",
            ]
            for command in (install, build):
                subprocess.run(command, cwd=folder, check=True)
            if not bundle.exists():  # another run may have got there first
                Path(folder, "built").rename(bundle)
    return bundle
