"""The stand-in's routes for reviews, and what codabot sends them, against GitHub's OpenAPI description."""

import pytest

from tests.forges.test_stand_in import rest_faults
from tests.reviews.conftest import CHANGE, ON_GITHUB
from tests.support import answers


@pytest.mark.thorough
@ON_GITHUB
def test_each_call_and_answer_is_as_github_describes_it(local, forge):
    local.agents["review"] = answers.review(answers.finding("P2", "No overflow check"))
    number, issue = forge.propose(CHANGE, "writer", fork_of="writer"), forge.issue("A bug", "")
    forge.comment(issue, "writer", "Still so.")
    local.cli("review", number)
    local.cli("post", local.task.id)
    local.cli("plan", f"#{issue} as in #{number}, not #999")
    assert any(request.method == "POST" for request, _ in forge.calls)
    assert [fault for call in forge.calls for fault in rest_faults(*call)] == []
