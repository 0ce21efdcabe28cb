"""Reviewing a change in a real browser: by keyboard at a desk, and by touch on a phone."""

import re

import pytest
from playwright.sync_api import expect

from codabot.service import reading
from codabot.tasks.records import Check
from tests.web import big_change
from tests.web.conftest import PHONE, press

pytestmark = pytest.mark.thorough


def showing(page, path):
    expect(page.locator("#panel .path")).to_have_text(path)
    expect(page.locator("#panel")).not_to_have_attribute("aria-busy", "true")


def keys(page, *pressed):
    for key in pressed:
        page.keyboard.press(key)


def test_300_files_are_reviewed_by_keyboard_and_the_follow_up_after_them(stage, visit):
    task, paths = big_change.finished(stage), big_change.paths(300)
    page = visit(stage.page(task, "changes"))
    page.evaluate("window.neverLeft = true")
    showing(page, paths[0])
    for key, number in (("j", 1), ("v", 2), ("k", 1), ("j", 2)):
        keys(page, key)
        showing(page, paths[number])
        expect(page.locator("#panel .name")).to_be_focused()
    expect(page.locator("#viewed-count")).to_have_text("1 of 300 viewed")
    finding = page.locator("tr:has-text('return Cents') + .notes")
    expect(finding).to_contain_text("Tax is rounded down")

    keys(page, "]", "ArrowDown", "Enter")
    page.keyboard.type("Import it from shop.units")
    keys(page, "Control+Enter")
    expect(page.locator("tr:has-text('import Cents') + .notes")).to_contain_text("not sent yet")
    expect(page.get_by_role("button", name="Comment on line 3", exact=True)).to_be_focused()
    keys(page, "]")
    expect(page.locator(".comment")).to_be_focused()
    keys(page, "]", "Enter")  # the link to the unchanged lines
    expect(page.locator("#panel")).to_contain_text("def amount_1(")

    keys(page, "/")
    page.keyboard.type("STOCK total")
    expect(page.locator("#file-list a:visible")).to_have_count(3)
    keys(page, "Enter")
    showing(page, "shop/stock/total_api.py")
    keys(page, "]", "Enter")
    page.keyboard.type("Keep this")
    keys(page, "Control+Enter")
    expect(page.locator("#open-send")).to_have_text("Send 2 comments")
    keys(page, "v")
    showing(page, "shop/stock/total_jobs.py")
    expect(page.locator("#position")).to_have_text("2 of 3")
    keys(page, "s")
    page.keyboard.type("Nearly there.")
    keys(page, "Control+Enter")
    expect(page.locator("#timeline")).to_contain_text("Follow-up by maintainer: Nearly there.")
    (asked,) = [e.event.text for e in stage.repo.tasks.entries(task.id) if e.type == "follow_up_requested"]
    assert f"{paths[2]}:3\n> from shop.money import Cents\nImport it from shop.units" in asked
    assert "total_api.py:3 (a removed line)\n> from decimal import Decimal\nKeep this" in asked

    stage.rework(task, {paths[1]: "mended = True\n"})
    expect(page.locator("#viewed-count")).to_have_text("1 of 300 viewed")
    assert page.evaluate("window.neverLeft")
    page.get_by_role("link", name="Since you last looked 1").press("Enter")
    showing(page, paths[1])
    expect(page.locator("#file-list a")).to_have_count(1)
    expect(page.locator(".diff .added")).to_have_text(re.compile("mended = True"))


def test_on_a_phone_the_page_is_short_and_back_keeps_the_place(stage, visit, tab):
    task, paths = big_change.finished(stage), big_change.paths(300)
    tab.set_viewport_size(PHONE)
    page = visit(stage.page(task, "changes"))
    width, height = page.evaluate(
        "[document.documentElement.scrollWidth, document.documentElement.scrollHeight]"
    )
    assert width == PHONE["width"]
    assert height < 5 * PHONE["height"]

    press(page, "Files")
    page.get_by_title(paths[251]).click()
    showing(page, paths[251])
    expect(page.locator("#panel .path")).to_be_in_viewport()
    page.locator("[data-show]").nth(1).click()
    line = page.get_by_role("button", name="Comment on line 60", exact=True)
    line.scroll_into_view_if_needed()
    place = page.evaluate("scrollY")
    page.get_by_role("button", name="Next file").dispatch_event("click")  # `click` would scroll first
    showing(page, paths[252])
    page.go_back()
    showing(page, paths[251])
    expect(line).to_be_in_viewport()
    assert abs(page.evaluate("scrollY") - place) < 5
    page.goto(f"{stage.url}/ui")
    page.go_back()
    expect(line).to_be_in_viewport()

    press(page, "Mark as viewed and go on")
    showing(page, paths[252])
    page.locator("#results").get_by_role("link").click()
    expect(page.locator("#panel .finding")).to_be_in_viewport()
    press(page, "Dismiss")
    expect(page.locator("#panel .dismissed")).to_be_in_viewport()

    page.context.clear_cookies()  # the marks are the bot's, and not this browser's
    page = visit(stage.page(task, "changes"))
    press(page, "Files")
    page.get_by_label("Hide viewed").check()
    expect(page.locator("#file-list a:visible")).to_have_count(299)
    expect(page.get_by_title(paths[251])).to_be_hidden()


def test_a_small_change_is_all_there_and_a_half_written_comment_is_never_lost(stage, visit):
    task = stage.finish(stage.work(stage.approve(stage.plan()), {"a.txt": "one\ntwo\n", "b.txt": "bee\n"}))
    page = visit(stage.page(task, "changes"))
    first = page.get_by_role("region", name="a.txt")
    page.get_by_role("region", name="b.txt").get_by_label("Viewed").check()
    expect(page.get_by_text("bee")).to_be_hidden()
    first.get_by_role("button", name="Comment on line 2").click()
    page.keyboard.type("half a thought")
    keys(page, "Home")

    stage.rework(stage.record(task, "follow_up_requested", text="More."), {"a.txt": "one\nchanged\n"})
    expect(first).to_contain_text("changed since you looked")
    page.keyboard.type("Only ")
    page.reload()
    expect(page.get_by_label("Your comment on line 2")).to_have_value("Only half a thought")
    expect(page.get_by_text("bee")).to_be_hidden()
    press(page, "Add comment")
    expect(first.locator(".comment")).to_contain_text("line 2 has changed")
    press(page, "Edit")
    page.get_by_label("Your comment on line 2").fill("A whole thought")
    press(page, "Save comment")
    expect(first.locator(".comment .words")).to_have_text("A whole thought")
    assert [(one.code, one.text) for one in reading.load(stage.repo, task).unsent] == [
        ("two", "A whole thought")
    ]
    press(page, "Delete")
    expect(page.locator(".comment, .editor, #open-send")).to_have_count(0)

    stage.record(task, "task_merged")
    expect(page.locator("#decision")).to_contain_text("Merged")
    first.get_by_role("button", name="Comment on line 1").click()
    expect(page.get_by_role("alert")).to_contain_text("takes no comments")


def test_a_failed_checks_box_opens_at_the_failure(stage, visit):
    output = "".join(f"test_{n} passed\n" for n in range(300)) + "FAILED test_refund"
    checks = [Check("pytest", "failed", output), Check("ruff", "already_red", "now", "before")]
    task = stage.finish(stage.work(stage.approve(stage.plan()), {"a.txt": "a\n"}), checks)
    page = visit(stage.page(task, "changes"))
    box = page.locator(".ending").first
    hidden_below = "box => box.firstChild.getBoundingClientRect().bottom - box.getBoundingClientRect().bottom"
    assert box.evaluate("box => box.scrollHeight") > 5000
    assert box.evaluate(hidden_below) <= 0
    expect(page.locator("#results")).to_contain_text("Output on the base, without the change")
