"""Each state that waits for a person, in a real browser, at a desk's width and at a phone's."""

from pathlib import Path

import pytest
from playwright.sync_api import expect

from codabot.tasks.issues import Conflict, Issue, Sync
from codabot.tasks.records import PullRequest, Question, Wait
from tests.web.conftest import press
from tests.web.stage import PERSON

pytestmark = pytest.mark.thorough


def last(stage, task):
    return stage.repo.tasks.entries(task.id)[-1]


def test_a_pull_request_in_trouble_is_fixed_from_the_board(stage, look):
    task = stage.finish(stage.work(stage.approve(stage.plan()), {"a.txt": "a\n"}))
    trouble = {"trouble": "CI failed: test.", "trouble_detail": "FAILED test_add", "causes": ["ci:1"]}
    request = PullRequest("https://forge.example/shop/pull/7", task.change.head, 7, **trouble)
    stage.record(task, "pull_request_changed", pull_request=request)
    expect(look(stage.page(task)).locator("#decision")).to_contain_text("FAILED test_add")
    page = look("/ui")
    expect(page.locator("#waiting").get_by_role("link", name="Pull request #7")).to_have_attribute(
        "href", request.url
    )
    press(page, "Fix")
    expect(page.locator("#going")).to_contain_text(task.title)
    assert last(stage, task).event.causes == ["ci:1"]
    timeline = look(stage.page(task)).locator("#timeline")
    expect(timeline).to_contain_text("Fix requested by maintainer, for “CI failed: test.”")
    expect(timeline).not_to_contain_text("authority")


def test_a_conflict_with_an_issue_is_settled_on_the_board_or_the_task(stage, look):
    issue = Issue("jira", "1", "SHOP-12", "https://tracker.example/SHOP-12")
    conflicts = {"title": Conflict(1, "Ours", "Theirs"), "status": Conflict(2, "Working", "Done")}
    task = stage.record(
        stage.approve(stage.plan()), "issue_conflict", issue=issue, sync=Sync(conflicts=conflicts)
    )
    page = look("/ui?q=shop-12")
    expect(page.locator("#waiting")).to_contain_text("Jira has: Theirs")
    page.get_by_role("button", name="Keep Jira's").first.click()
    expect(page.locator("#waiting")).not_to_contain_text("Theirs")
    page = look(stage.page(task))
    expect(page.get_by_role("link", name="SHOP-12")).to_have_attribute("href", issue.url)
    page.get_by_role("button", name="Keep codabot's").press("Enter")
    expect(page.locator("#decision")).not_to_contain_text("changed both here")
    settled = stage.repo.tasks.get(task.id).tracker.sync.conflicts
    assert {name: one.keep for name, one in settled.items()} == {"title": "tracker", "status": "coda"}


def test_a_task_over_its_budget_goes_on(stage, look):
    task = stage.record(
        stage.approve(stage.plan()), "task_waiting", wait=Wait("budget", "It has cost over $5.")
    )
    expect(look("/ui").locator("#waiting")).to_contain_text("Over budget")
    page = look(stage.page(task))
    expect(page.locator("#decision")).to_contain_text("It has cost over $5.")
    press(page, "Go on")
    expect(page.locator("#decision")).to_contain_text("Nothing is needed from you")
    assert stage.repo.tasks.get(task.id).budget_from == task.usage


def test_permission_is_given_for_the_command_that_was_shown(stage, look):
    def ask(command):
        wait = Wait("question", "", None, Question("It needs this.", [], "Bash", command))
        return stage.record(task, "task_waiting", wait=wait)

    task, long = stage.approve(stage.plan()), f"rm -r {'build/' * 60}end"
    ask(long)
    expect(look(stage.page(task)).locator("#decision pre")).to_have_text(long)
    page = look("/ui")
    expect(page.locator("#waiting pre")).to_have_text(long)
    press(page, "Allow once")
    expect(page.locator("#going")).to_contain_text(task.title)
    assert (last(stage, task).event.grant.command, last(stage, task).event.grant.once) == (long, True)
    ask("make deploy")
    expect(page.locator("#waiting pre")).to_have_text("make deploy")
    page.get_by_role("button", name="Deny").press("Enter")
    expect(page.locator("#going")).to_contain_text(task.title)
    assert (last(stage, task).event.answer, last(stage, task).event.grant) == ("Deny", None)


def test_with_several_repos_a_request_names_its_repo_base_and_files(stage, look, tmp_path):
    root = stage.make_repo(tmp_path / "docs-site", {"index.md": "# Docs\n"})
    stage.git("branch", "release", cwd=root)
    stage.settings(web={"port": 0}, repos=[{"path": str(root)}])
    stage.plan(stage.draft("A task in the shop"))
    page = look("/ui")
    page.get_by_label("New request").fill("Mend the menu")
    page.get_by_label("Repo", exact=True).select_option(label="docs-site")
    for name, data in (
        ("Shot 1.png", b"\x89PNG" + b"x" * 2_000_000),
        ("slip.txt", b"a"),
        ("big.log", b"x" * 10_000_001),
    ):
        page.get_by_label("Attach files").set_input_files(
            {"name": name, "mimeType": "text/plain", "buffer": data}
        )
    expect(page.get_by_role("alert")).to_contain_text("big.log is over 10 MB")
    press(page, "Remove slip.txt")
    page.get_by_text("Options").click()
    expect(page.locator("#branches [value=release]")).to_have_count(1)
    page.get_by_label("Base branch").fill("relaese")
    press(page, "Start")
    expect(page.get_by_role("alert")).to_contain_text("There is no branch relaese")
    page.get_by_label("Base branch").fill("release")
    press(page, "Start")

    expect(page.locator("#heading")).to_contain_text("docs-site")
    _, task = stage.service.find("menu")
    (kept,) = map(Path, task.attachments)
    assert (task.named_base, kept.name, kept.stat().st_size) == ("release", "1-shot-1.png", 2_000_004)
    expect(page.locator("#panel")).to_contain_text("shot-1.png")
    page = look("/ui")
    expect(page.locator("[data-item]")).to_have_count(2)
    page.get_by_role("link", name="docs-site").click()
    expect(page.locator("[data-item]")).to_have_text(["Mend the menu"])
    page.wait_for_load_state()  # its script searches as you type
    page.get_by_label("Search tasks").fill("shop")
    expect(page.locator("#ended")).to_contain_text("No task matches")


def test_an_idle_board_can_be_paused_searched_and_filtered(stage, look):
    page = look("/ui")
    press(page, "Pause the queue")
    expect(page.locator("#notices")).to_contain_text("running tasks go on")
    assert stage.service.paused
    press(page, "Resume")
    expect(page.locator("#notices")).to_be_empty()

    for title in ("Größe der Bilder", *(f"Chore {n}" for n in range(20))):
        stage.record(stage.draft(title), "task_cancelled", PERSON)
    waiting = stage.plan(stage.draft("Bilder im Warenkorb"))
    page = look(stage.page(waiting))
    page.keyboard.press("/")
    expect(page.get_by_label("Search tasks")).to_be_focused()
    page.wait_for_load_state()
    page.keyboard.type("BILDER")
    expect(page.locator("[data-item]")).to_have_text(["Bilder im Warenkorb", "Größe der Bilder"])
    page.get_by_role("link", name="Finished").click()
    expect(page.locator("[data-item]")).to_have_text(["Größe der Bilder"])
    page.wait_for_load_state()
    page.get_by_label("Search tasks").press("Enter")
    expect(page.locator("[data-item]")).to_be_focused()


def test_a_double_click_in_a_tab_that_missed_a_revision_approves_nothing(stage, visit, tab):
    task = stage.plan(body="The first plan.")
    tab.route("**/ui/changes", lambda route: route.abort())
    page = visit(stage.page(task))
    expect(page.locator("#offline")).to_be_visible()
    stage.plan(stage.record(task, "changes_requested", text="Again."), "The second plan.")
    approve, sent = page.get_by_role("button", name="Approve", exact=True), []
    page.on("request", lambda request: request.method == "POST" and sent.append(request.url))
    page.evaluate("window.setTimeout = () => 0")  # time stands still, however slow this machine is
    approve.click()
    expect(page.locator(".prose")).to_have_text("The second plan.")
    approve.dispatch_event("click", {"detail": 2})
    approve.click(force=True)
    approve.press("Enter")
    expect(approve).to_be_disabled()
    assert (len(sent), stage.repo.tasks.get(task.id).status) == (1, "review")
    page.reload()
    approve.dblclick()
    expect(page.locator("#timeline")).to_contain_text("Approved by")
    assert len(sent) == 2


def test_a_refusal_leaves_a_sheet_open_and_an_unsent_steer_stays_a_steer(stage, visit):
    task = stage.work(stage.approve(stage.plan()), {"a.txt": "a\n"})
    page = visit(stage.page(task))
    press(page, "Steer")
    sheet = page.get_by_role("dialog", name="Steer")
    sheet.get_by_role("textbox").fill("x" * 20_001)
    press(page, "Send")
    expect(sheet.get_by_role("alert")).to_contain_text("the limit is 20,000")
    sheet.get_by_role("textbox").fill("Stop, and use sum()")

    stage.finish(task)
    expect(page.locator("#decision")).to_contain_text("Ready to land")
    expect(sheet.get_by_role("alert")).to_contain_text("This was not sent")
    expect(sheet.get_by_role("textbox")).to_have_value("Stop, and use sum()")
    expect(sheet.get_by_role("button", name="Send")).to_be_disabled()
    press(page, "Back")
    press(page, "Follow up")
    expect(page.get_by_role("dialog", name="Follow up").get_by_role("textbox")).to_have_value("")
