import os

import pytest

from codabot.web import tokens
from tests.support.waiting import need
from tests.web.stage import Stage

PHONE = {"width": 360, "height": 740}


def press(page, label):
    page.get_by_role("button", name=label, exact=True).click()


@pytest.fixture
def stage(tmp_path):
    with Stage(tmp_path) as stage:
        yield stage


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    from playwright.sync_api import sync_playwright

    chromium = need("chromium")
    env = {"HOME": str(tmp_path_factory.mktemp("browser")), "PATH": os.environ["PATH"]}
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, env=env)
        yield browser
        browser.close()


@pytest.fixture
def tab(browser):
    """A script's error, or anything that the CSP refuses, fails the test."""
    from playwright.sync_api import expect

    expect.set_options(timeout=90_000)
    page, faults = browser.new_page(), []
    page.set_default_timeout(90_000)
    page.on("pageerror", faults.append)
    page.on("console", lambda said: "Content Security Policy" in said.text and faults.append(said.text))
    yield page
    page.context.close()
    assert not faults


@pytest.fixture
def visit(stage, tab):
    """Opens a page of the stage, signed in."""

    def visit(path):
        tab.goto(stage.url + path if tab.context.cookies() else tokens.signed_in_url(path))
        return tab

    return visit


@pytest.fixture(params=[{"width": 1280, "height": 840}, PHONE], ids=["desk", "phone"])
def look(request, visit, tab):
    """Opens a page at one of the two widths, which it must not outgrow."""

    def look(path):
        page = visit(path)
        assert page.evaluate("document.documentElement.scrollWidth") == request.param["width"]
        return page

    tab.set_viewport_size(request.param)
    return look
