"""A review's buttons, pressed as the page and the API press them."""

import pytest

from codabot.service import choices
from codabot.service.view import view_of
from codabot.tasks.records import Finding, Verification
from tests.reviews.conftest import CHANGE, ON_GITHUB
from tests.support import answers
from tests.web.stage import Stage


@pytest.mark.thorough
@ON_GITHUB
def test_post_to_the_pull_request_sends_only_the_findings_that_were_shown(local, forge):
    def press(seen, name):
        choice = next(c for c in view_of(local.service, seen).all_choices if c.name == name)
        actor = local.service.local_actor("ui")
        choices.choose(local.service, actor, seen.reference, name, seen.state_position, choice.argument)

    local.agents["review"] = answers.review(
        *(answers.finding("P2", title) for title in ("One", "Two", "Three"))
    )
    number = forge.propose(CHANGE)
    local.cli("review", number)
    press(local.task, "post_finding")
    local.cli("dismiss", local.task.id, local.task.review.findings[1].id)
    press(local.task, "post")
    assert [[comment[3][:9] for comment in review[2]] for review in forge.reviews(number)] == [
        ["**P2: One"],
        ["**P2: Thr"],
    ]


@pytest.mark.thorough
def test_the_api_starts_a_review_and_the_page_shows_it_with_fix_and_review_again(tmp_path):
    with Stage(tmp_path) as s:
        s.git("switch", "-qc", "add")
        s.commit({"sum.py": "total = 1\n"})
        started = s.http.post("/api/tasks", json={"text": "add", "kind": "review"}).raise_for_status().json()
        task = s.repo.tasks.get(started["id"])
        checked = {"checks": [], "verification": Verification(task.change.head, "")}
        task = s.record(task, "task_completed", findings=[Finding("1", "P2", "No test", "")], **checked)
        page = s.http.get(s.page(task)).text
        assert "No test" in page and "sum.py" in page and 'value="land"' not in page

        for name, kind in (("fix_all", "change"), ("review_again", "review")):
            assert f'value="{name}"' in page
            body = {"choice": name, "seen": task.state_position}
            made = s.http.post(f"/api/tasks/{task.id}/decisions", json=body).raise_for_status().json()
            assert (made["kind"], made["id"] != task.id) == (kind, True)
