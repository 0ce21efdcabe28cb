import re

import pytest
from playwright.sync_api import expect

from codabot.demo.model_server import Shell, WriteFile
from codabot.tasks.records import Block, Check, Finding, Progress, Question, Wait
from tests.support import answers
from tests.support.world import FIXED, Hold
from tests.transcripts.samples import A, prompt, reply, tool
from tests.web.conftest import press

MARKUP = '"><img src=x onerror=alert(1)><script>alert(2)</script>{{7*7}}'


@pytest.mark.thorough
def test_a_task_goes_from_request_to_completed_while_its_card_follows(world, tab):
    working = Hold(Shell("cat calc.py"), WriteFile("calc.py", FIXED), answers.work())
    world.plays["work"] = working
    world.plays["review"] = [answers.review(answers.finding("P2", "No test covers it"))]
    world.start()
    tab.goto(world.cli("open", "--print").stdout.strip())
    tab.get_by_label("New request").fill("make add() add")
    press(tab, "Start")

    expect(tab.locator("#panel")).to_contain_text("add() subtracts. Make it return the sum.")
    world.card("Approve")
    press(tab, "Approve")
    working.wait()
    assert "Approve" not in world.card("Working").buttons
    tab.get_by_role("link", name="Log", exact=True).click()
    expect(tab.get_by_role("log")).to_contain_text("Work: Codex")
    working.released.set()
    expect(tab.get_by_role("log")).to_contain_text("Running cat calc.py")

    expect(tab.locator("#decision")).to_contain_text("Ready to land")
    world.card("Completed")
    tab.get_by_role("link", name=re.compile("^Changes")).click()
    expect(tab.locator(".diff .added")).to_contain_text("return a + b")
    expect(tab.locator("#results")).to_contain_text("sh check.sh passed")
    press(tab, "Dismiss")
    expect(tab.locator(".diff .dismissed")).to_contain_text("No test covers it")
    assert [entry.type for entry in world.entries() if entry.by.source == "ui"] == [
        "task_created",
        "plan_approved",
        "finding_dismissed",
    ]

    world.stop()
    expect(tab.locator("#offline")).to_be_visible()
    assert "Traceback" not in world.output + (world.state / "bot.log").read_text()


def test_markup_shows_as_text_and_every_page_fits_a_phone(stage, visit, tab):
    note = "docs/solutions/a/<b>.md"
    stage.commit({note: f"---\ntitle: '{MARKUP}'\ntags: ['<img src=x>']\n---\n{MARKUP}"})
    stage.repo.index.refresh()
    stage.archive([prompt(MARKUP), *tool("<img src=x>", {"a": MARKUP}, MARKUP), reply(MARKUP)])
    done = stage.plan(stage.draft(MARKUP), f"{MARKUP}\n\n{'x' * 300}", MARKUP, [note], said=[MARKUP])
    done = stage.work(stage.approve(done), {"<img src=x>.html": f"{MARKUP}\n{'x' * 300}"}, MARKUP)
    done = stage.finish(done, [Check(MARKUP, "flaky", MARKUP)], [Finding("1", "P2", MARKUP, MARKUP, MARKUP)])
    blocked = stage.record(stage.draft(), "task_blocked", block=Block(MARKUP, MARKUP, MARKUP))
    asking = stage.record(
        stage.draft(), "task_waiting", wait=Wait("question", "", None, Question(MARKUP, [MARKUP]))
    )
    tab.set_viewport_size({"width": 360, "height": 740})

    for path, place in {
        "/ui": "#ready h3",
        stage.page(done): "#panel .prose",
        stage.page(done, "changes"): ".diff",
        stage.page(done, "log"): "#log",
        stage.page(blocked): "#decision pre",
        stage.page(asking): "#decision > div > .buttons",
        "/ui/knowledge?q=onerror": ".hit h2",
        f"/ui/knowledge/{stage.repo.key}/{note}": ".prose",
        "/ui/transcripts?q=onerror": ".rows",
        f"/ui/transcripts/{A}": ".reply .prose",
        "/ui/usage": None,
    }.items():
        page = visit(path)
        assert not place or MARKUP in page.locator(place).text_content(), path
        assert page.locator("main img, main script").count() == 0, path
        assert page.evaluate("document.documentElement.scrollWidth") == 360, path

    page = visit(stage.page(asking, "log"))
    stage.shell(asking, "make", MARKUP.encode())
    stage.service.wakeup.ring()
    expect(page.get_by_role("log")).to_contain_text(MARKUP)


def test_the_board_follows_and_works_by_keyboard(stage, visit):
    page = visit("/ui")
    page.keyboard.type("nhalf a thought")
    task = stage.start_run(stage.draft())
    expect(page.locator("#going")).to_contain_text("Planning")
    stage.repo.report(task.id, Progress("Reading calc.py"))
    expect(page.locator("#going")).to_contain_text("Reading calc.py")
    stage.plan(task)
    expect(page).to_have_title("(1) Tasks · codabot")
    expect(page.get_by_label("New request")).to_have_value("half a thought")

    for key in ("Escape", "t", "j", "Enter"):
        page.keyboard.press(key)
    page.wait_for_url(f"**{stage.page(task)}")
    expect(page.locator("html")).to_have_css("color-scheme", "dark")
    page.get_by_role("button", name="Request changes").press("Enter")
    page.keyboard.type("Use sum()")
    page.keyboard.press("Control+Enter")
    expect(page.locator("#timeline")).to_contain_text("Changes requested by maintainer: Use sum()")


def test_a_page_that_is_behind_approves_nothing_and_loses_no_text(stage, visit, tab):
    task = stage.plan(body="The first plan.")
    tab.route("**/ui/changes", lambda route: route.abort())
    page = visit(stage.page(task))
    press(page, "Request changes")
    page.keyboard.type("my long thought")
    page.keyboard.press("Escape")
    stage.plan(stage.record(task, "changes_requested", text="Again."), "The second plan.")
    press(page, "Approve")
    expect(page.get_by_role("alert")).to_contain_text("revision 2")
    expect(page.locator(".prose")).to_have_text("The second plan.")
    assert stage.repo.tasks.get(task.id).status == "review"
    expect(page.get_by_label("What should change")).to_have_value("my long thought")

    for elsewhere in (f"{stage.page(task)}?revision=1", stage.page(task, "log")):
        html = stage.http.get(elsewhere).text
        assert ("Read the plan" in html, 'value="approve"' in html) == (True, False)
