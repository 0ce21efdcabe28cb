"""Plans in parts, tasks that wait for others, Approve all and reviews, on the page."""

import re

import pytest
from playwright.sync_api import expect

from codabot.service.ties import PartRow
from codabot.tasks.records import Question, Wait
from codabot.web import part_graph
from tests.web.conftest import press


def test_a_parts_lane_is_held_until_the_last_part_that_needs_it():
    needs = [[], [1], [1], [2, 3], [], [1, 5]]
    rows = part_graph.rows([PartRow(number, "", "", after) for number, after in enumerate(needs, 1)])
    assert [(row.lane, row.joining, row.passing) for row in rows] == [
        (0, [], []),
        (1, [0], [0]),
        (2, [0], [0, 1]),
        (1, [1, 2], [0]),
        (1, [], [0]),
        (0, [0, 1], []),
    ]


@pytest.mark.thorough
def test_a_plan_in_parts_is_a_graph_and_only_a_part_that_waits_is_on_the_board(stage, look):
    whole = stage.plan_in_parts(stage.draft("Gift cards"))
    page = look(stage.page(whole))
    graph = page.get_by_role("region", name="Parts")
    expect(graph.locator("li").last).to_contain_text("after 2, 3")
    assert (graph.locator("circle").count(), graph.locator("path").count()) == (4, 4)
    expect(graph.get_by_role("link")).to_have_count(0)
    press(page, "Approve")
    expect(page.locator("#timeline")).to_contain_text("Approved")

    first, *_ = parts = stage.start_parts(whole)
    expect(graph.get_by_role("link")).to_have_count(4)
    shown = stage.http.get(f"/api/tasks/{whole.id}").json()
    assert (shown["parts"], shown["plan"]["parts"][3]["after"]) == ([part.id for part in parts], [2, 3])
    assert re.findall(r'data-item id="task-[^/]+/([^"]+)', stage.http.get("/ui").text) == [whole.id]
    stage.record(first, "task_waiting", wait=Wait("question", "", None, Question("Which table?")))
    expect(graph.locator("li").first).to_contain_text("Waiting for an answer")
    graph.get_by_role("link").first.press("Enter")
    expect(page.locator("#facts")).to_contain_text("Part 1 of")
    expect(look("/ui").locator("[data-item]")).to_have_text([first.title, "Gift cards"])


@pytest.mark.thorough
def test_a_request_waits_for_the_tasks_that_are_ticked(stage, look):
    first, _, third = (stage.plan(stage.draft(title)) for title in ("One", "Two", "Three"))
    page = look("/ui")
    page.get_by_label("New request").fill("Four")
    page.get_by_text("Options").press("Enter")
    for title in ("One", "Three"):
        page.get_by_label(title, exact=True).check()
    press(page, "Start")
    expect(page.locator("#facts").get_by_role("link", name=third.id)).to_be_visible()
    assert sorted(stage.service.find("four")[1].stack.after) == [first.id, third.id]


@pytest.mark.thorough
def test_approve_all_takes_only_the_revisions_that_were_read(stage, look):
    tasks = [stage.plan(stage.draft(title), f"The plan for {title}.") for title in ("One", "Two", "Three")]
    page = look("/ui")
    page.get_by_role("link", name="Approve all").click()
    expect(page.locator(".prose")).to_have_text([f"The plan for {task.title}." for task in tasks])
    page.get_by_label("Three").uncheck()
    stage.plan(stage.record(tasks[1], "changes_requested", text="Again."), "Another plan.")
    press(page, "Approve all and land")
    expect(page.locator("main").get_by_role("alert")).to_contain_text("Approved: 1. Not approved: 1")
    expect(page.locator(".prose")).to_have_text(["Another plan.", "The plan for Three."])
    now = [stage.repo.tasks.get(task.id) for task in tasks]
    assert [task.status for task in now] == ["approved", "review", "review"]
    assert now[0].delivery.land_when_done
    page.get_by_label("Two").press("Enter")
    press(page, "Approve all")
    expect(page.locator("#going [data-item]")).to_have_count(3)
    assert not stage.repo.tasks.get(tasks[1].id).delivery.land_when_done


def test_the_api_approves_several_plans_by_their_revisions(stage):
    one, two = stage.plan(), stage.plan()
    plans = [{"id": one.id, "revision": 1}, {"id": two.id, "revision": 2}]
    answer = stage.http.post("/api/approvals", json={"plans": plans}).json()
    assert (answer["approved"], [one["id"] for one in answer["refused"]]) == ([one.id], [two.id])
    assert stage.http.post("/ui/plans", data={"plans": two.id}).status_code == 400
    assert stage.repo.tasks.get(two.id).status == "review"


@pytest.mark.thorough
def test_a_review_is_started_on_the_board_and_opens_at_its_changes(stage, look):
    stage.git("switch", "-qc", "feature/add")
    stage.commit({"calc.py": "def add(a, b):\n    return a + b\n"})
    stage.git("switch", "-q", "main")
    page = look("/ui")
    page.get_by_label("Review", exact=True).check()
    page.get_by_label("New request").fill("feature/add")
    press(page, "Start")
    expect(page.locator(".diff .added")).to_contain_text("return a + b")
    expect(page.locator("#tabs a")).to_have_text([re.compile("^Changes"), "Log"])
    expect(look("/ui").locator("#going")).not_to_contain_text("Brainstorm")
