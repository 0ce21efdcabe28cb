"""From a mention to line comments: the real bot, Bolt and agent CLIs, and a real Gitea."""

import pytest

from codabot.demo.slack import COLLEAGUE, GENERAL, OWNER
from tests.reviews.conftest import CHANGE, RUN_TESTS
from tests.reviews.gitea_people import OnGitea
from tests.support import answers
from tests.support.waiting import until
from tests.support.world import Hold


@pytest.mark.thorough
def test_a_mention_with_a_link_is_reviewed_through_a_killed_bot_and_posted_once(world, gitea):
    forge, slack = OnGitea(gitea), world.slack
    world.repo_settings(checks=[RUN_TESTS])
    world.settings(slack={"approvers": [OWNER]})
    number = forge.propose(CHANGE, "reader", fork_of="reader")
    found = (
        answers.finding("P2", "No overflow <!channel>"),
        answers.finding("P3", "Terse", location="calc.py:1"),
    )
    world.plays["review"] = hold = Hold(answers.review(*found))
    world.start()
    slack.mention(f"can you review <{forge.link(number)}>? Mind the overflow.", channel=GENERAL)
    hold.wait()
    world.kill()
    hold.released.set()
    world.start()

    card = world.card("Post to the pull request")
    assert all(words in card.content for words in ("Reviewed · verified", "fail without", "Untrusted"))
    assert not {"Approve", "Land", "Fix"} & set(card.buttons)
    (turn,) = world.turns("review")
    assert "Mind the overflow." in turn.prompt
    findings = world.thread("Review findings")
    slack.click(card, "Post to the pull request", user=COLLEAGUE)
    world.whisper("Only an approver")
    slack.click(findings, "Post")
    world.thread("Posted 1 finding")
    slack.click(card, "Post to the pull request")
    slack.click(card, "Post to the pull request")
    until(lambda: "Post to the pull request" not in world.card("2 findings").buttons, "the button to go")
    assert [[comment[:3] for comment in review[2]] for review in forge.reviews(number)] == [
        [("calc.py", 2, "+    return a + b")],
        [("calc.py", 1, " def add(a, b):")],
    ]

    forge.push(number, {"more.txt": "more\n"})
    slack.click(world.card("Review again"), "Review again")
    assert world.until("completed", 1).change.files == 3
