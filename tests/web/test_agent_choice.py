"""Choosing a task's agent on the page and in the API."""

import pytest
from playwright.sync_api import expect

from codabot.tasks.records import Block
from tests.web.test_records import SIZES


@pytest.fixture(autouse=True)
def both_signed_in(monkeypatch):
    monkeypatch.setattr("codabot.loop.host.LocalHost.agents", lambda *_: ["claude", "codex"])


def test_the_api_takes_a_choice_and_refuses_a_bad_one(stage):
    choice = {"agent": "claude", "model": "opus", "effort": "max"}
    assert stage.http.post("/api/tasks", json={"text": "Add"} | choice).json()["worker"] == choice
    for wrong, fix in (
        ({"agent": "codx"}, "`codex`"),
        ({"effort": "11"}, "medium"),
        ({"kind": "ask"}, "`plan`"),
    ):
        answer = stage.http.post("/api/tasks", json={"text": "Add"} | choice | wrong)
        assert (answer.status_code, fix in answer.json()["fix"]) == (400, True)
    assert len(stage.http.get("/api/tasks").json()["items"]) == 1


@pytest.mark.thorough
@pytest.mark.parametrize("size", SIZES)
def test_the_form_takes_a_choice_and_a_blocked_task_offers_another_agent(stage, visit, tab, size):
    tab.set_viewport_size(SIZES[size])
    visit("/ui")
    tab.get_by_label("New request").fill("make add() add")
    tab.get_by_text("Options").click()
    tab.get_by_label("Work by").select_option("claude")
    tab.get_by_label("Model").fill("opus")
    tab.get_by_label("Effort").select_option("ultra")
    tab.get_by_role("button", name="Start").click()
    expect(tab.locator("#toast")).to_contain_text("Claude Code has no effort ultra")
    tab.get_by_label("Effort").select_option("high")
    tab.get_by_role("button", name="Start").click()
    expect(tab.locator("main")).to_contain_text("Claude Code, opus, high effort")

    task = stage.repo.tasks.get(tab.url.rpartition("/")[2])
    stage.record(stage.run(stage.approve(stage.plan(task))), "task_blocked", block=Block("It is stuck."))
    tab.get_by_role("button", name="Retry with Codex").click()
    expect(tab.locator("main")).to_contain_text("Retried with Codex")
    assert stage.repo.tasks.get(task.id).worker.agent == "codex"
