"""What people say on a task's pull request goes to Work, and then to the note step."""

from contextlib import closing

import pytest

from codabot.forges.poller import Poller
from codabot.tasks.basics import utcnow
from tests.reviews.conftest import ON_GITHUB, RUN_TESTS
from tests.support import answers
from tests.support.scripted import writes
from tests.support.waiting import until
from tests.support.world import FIXED

ASKED = "Money is always a Decimal here, never a float."
MENDED = f"from decimal import Decimal\n\n{FIXED}"
NOTE = "docs/solutions/logic-errors/sign-errors-hide-in-arithmetic-helpers.md"
LESSON = {"title": "Use Decimal for money", "problem": "A float held money.", "fix": "Use Decimal."}


def poll(local):
    with closing(Poller(local.service)) as poller:
        poller.poll(utcnow())
    return local.task.delivery.pull_request


@pytest.fixture
def number(local, forge):
    """A finished task's pull request. Its next Work run changes the code."""
    local.repo_settings(checks=[RUN_TESTS], pull_request=True)
    local.agents["work"] = writes({"calc.py": FIXED}, {"calc.py": MENDED})
    local.cli("approve", local.adopt().id)
    return local.task.delivery.pull_request.number


@pytest.mark.thorough
def test_a_comment_that_begins_with_a_path_is_no_command_for_a_bot(local, forge, number):
    forge.comment(number, "writer", "/test e2e")
    assert not poll(local).trouble
    forge.comment(number, "writer", "/health must stay public")
    assert poll(local).trouble == "writer left comments."


@pytest.mark.thorough
def test_a_comment_in_the_conversation_is_fixed_noted_and_reaches_the_next_plan(local, forge, number):
    for user, text in (("writer", "LGTM, thanks! :tada:"), ("writer", "/retest"), ("reader", "Add a miner.")):
        forge.comment(number, user, text)
    assert not poll(local).trouble
    forge.comment(number, "writer", ASKED)
    assert poll(local).trouble == "writer left comments."

    task = local.task
    local.agents["compound"] = answers.note(**LESSON)
    local.cli("fix", task.id, "--pull-request")
    work, note = local.runs("work")[-1].prompt, local.runs("compound")[-1].prompt
    assert ASKED in work and "miner" not in work + note
    assert ASKED in note.partition("What reviewers asked for")[2] and "+from decimal" in note
    pushed = forge.server.git("ls-tree", "-r", "--name-only", task.branch, "docs/solutions").split()
    assert pushed == [NOTE, "docs/solutions/logic-errors/use-decimal-for-money.md"]
    assert (local.judge().verdict, local.task.change.files, poll(local).trouble) == ("verified", 1, "")

    local.cli("plan", "add a function that sums money")
    assert "Use Decimal." in local.runs("plan")[-1].prompt


@pytest.mark.parametrize("action", ["update", "skip"])
@pytest.mark.thorough
def test_after_a_review_the_tasks_own_note_is_updated_or_kept(local, forge, number, action):
    forge.server.review("writer", "CHANGES_REQUESTED", "One thing.", ASKED)
    assert "asked for changes" in poll(local).trouble
    local.agents["compound"] = answers.note(action=action, existing=NOTE, **LESSON)
    local.cli("fix", local.task.id, "--pull-request")
    prompt = local.runs("compound")[1].prompt
    assert ASKED in prompt and "A minus sign." in prompt.partition("has a note already")[2]
    note = local.git("show", f"{local.task.branch}:{NOTE}")
    assert ("Use Decimal." in note, local.task.lesson.note.path) == (action == "update", NOTE)
    assert local.judge().verdict == "verified"


@pytest.mark.thorough
@ON_GITHUB
def test_no_note_is_paid_for_unless_a_persons_comment_changed_the_code(local, forge, number):
    forge.comment(number, "writer", "Why not sum()?")
    poll(local)
    local.agents["work"] = answers.work(summary="The comment is mistaken.")
    local.cli("fix", local.task.id, "--pull-request", ok=None)
    assert (local.task.status, len(local.runs("work"))) == ("completed", 2)
    local.agents["work"] = writes({"calc.py": MENDED})
    local.cli("tell", local.task.id, "Import Decimal.")
    assert len(local.runs("compound")) == 1


@pytest.mark.thorough
def test_an_approval_withdraws_its_authors_earlier_comments(local, forge, number):
    forge.comment(number, "writer", ASKED)
    assert poll(local).trouble
    commented = utcnow()
    until(lambda: utcnow().second != commented.second, "a forge's clock to tick")
    forge.approve(number, "writer")
    assert not poll(local).trouble
