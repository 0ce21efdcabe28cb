"""A message under a task is assent, a question or an instruction, and one tap gives the other reading."""

import pytest

from codabot.demo.slack import COLLEAGUE, OWNER
from codabot.slack import intent
from codabot.tasks.records import Question
from tests.support import answers
from tests.support.waiting import until
from tests.support.world import FIXED

MEANINGS = {
    "assent": [
        "lgtm, go ahead", "LGTM!", ":+1::skin-tone-3:", "👍🏽", "Looks good to me. Thanks!", "ok",
        "*ship it*",
        "Yes please, go ahead with the plan", "Approved :rocket:", "that’s great, thank you",
    ],
    "question": [
        "why did you change X?", "Why did you change calc.py", "is this thread-safe",
        "explain the second step",
        "Can you explain why it's a loop?", "I don't understand the new test", "what about negative numbers?",
        "*Why* not sum()?", "warum hast du das geändert?", "なぜ変更したの？", "ok?", "add tests?",
        "> Change the operator\nwhich operator?", "Nice. Does it handle floats? Just curious.",
        "ask why is the check so slow",
    ],
    "instruction": [
        "also add a docstring", "lgtm. Rename it to plus though", "use `a ?? b` here",
        "Don't touch the tests",
        "see https://example.com/a?b=1. Use that API", "> why?\nremove this line",
    ],
    "unclear": [
        "can you add a test for it?", "why did you touch the README? Revert that.", "lgtm, but no new files",
        "when the file is missing it should raise", "the name is confusing",
        "not good", "ask the user before deleting",
    ],
}  # fmt: skip


@pytest.mark.thorough
def test_what_messages_are_taken_to_mean():
    wrong = {
        text: intent.of(text)
        for meant, texts in MEANINGS.items()
        for text in texts
        if intent.of(text) != meant
    }
    assert wrong == {}


@pytest.mark.thorough
def test_a_question_under_a_finished_task_is_answered_from_its_branch_and_changes_nothing(chat):
    card, task, seen = chat.finished(), chat.task, []
    runs = len(chat.runs())

    def answer(run):
        seen.append((run.tree / "calc.py").read_text())
        run.write({"calc.py": "a careless agent\n"})
        return answers.reply(text="Minus was the bug. A docstring would help.")

    chat.agents["ask"] = answer
    chat.mention("why did you change the operator?", thread=card)
    chat.drive()

    reply = chat.thread("Minus was the bug", 0)
    assert (chat.get(task), chat.git("rev-parse", task.branch)) == (task, task.change.head)
    (run,) = chat.runs()[runs:]
    assert (run.step, run.call.read_only, seen) == ("ask", True, [FIXED])
    assert all(
        part in run.prompt for part in ("why did you change", "+    return a + b", "Changed the operator.")
    )
    assert [row["id"] for row in chat.json("status")] == [task.id]
    assert len(chat.json("status", "--all")) == 2 and "operator?" not in chat.cli("digest").stdout

    chat.mention("yes, do that", thread=card)
    assert chat.get(task) == task
    chat.slack.click(chat.whisper("until you press *Land*"), "Send it to the agent")
    until(lambda: chat.get(task).follow_ups, "the follow-up")
    assert "yes, do that" in chat.get(task).inbox[0] and "A docstring would help" in chat.get(task).inbox[0]
    assert "A docstring" not in chat.thread("followed up", 0).content
    assert (reply.buttons, chat.slack.refusals) == (["Make it a change request"], [])


@pytest.mark.thorough
def test_a_question_under_a_plan_is_answered_and_one_tap_makes_it_a_revision(chat):
    card, task = chat.planned(), chat.task
    chat.mention("what about floats?", thread=card, files={"case.txt": "0.1 + 0.2"})
    chat.drive()
    reply = chat.thread("It subtracts", 0)
    assert chat.get(task) == task and "Change the operator in calc.py" in chat.runs("ask")[0].prompt

    chat.slack.click(reply, "Make it a change request")
    until(lambda: chat.task.about.passed_on, "it to be passed on")
    assert "already" in chat.answer_to(lambda: chat.slack.click(reply, "Make it a change request")).content
    assert chat.drive(task).plan.revision == 2
    assert "what about floats?" in (prompt := chat.runs("plan")[1].prompt) and "case.txt" in prompt
    assert len(chat.entries("changes_requested", 0)) == 1


@pytest.mark.thorough
def test_assent_to_a_plan_starts_no_run_and_offers_approve_for_that_revision(chat):
    card, task = chat.planned(), chat.task
    offer = chat.answer_to(lambda: chat.mention("lgtm, go ahead", thread=card))
    assert (chat.tasks(), len(chat.runs()), offer.buttons[0]) == ([task], 1, "Approve")
    assert offer.thread_ts == task.card.thread

    chat.mention("also add a docstring", thread=card)
    chat.drive()
    assert "revision 2" in chat.answer_to(lambda: chat.slack.click(offer, "Approve")).content
    offer = chat.answer_to(lambda: chat.mention(":+1:", thread=card))
    assert "Approved" in chat.answer_to(lambda: chat.slack.click(offer, "Approve")).content
    assert chat.task.approved_hash == chat.task.plan.hash

    chat.mention("thanks!", thread=card)
    assert chat.task.steering == []


@pytest.mark.thorough
@pytest.mark.parametrize("said_since", [False, True])
def test_one_tap_turns_a_follow_up_into_a_question_and_loses_nothing_said_since(chat, said_since):
    card, task = chat.finished(), chat.task
    offer = chat.answer_to(lambda: chat.mention("can you make it faster?", thread=card))
    assert chat.get(task).inbox == ["can you make it faster?"]
    if said_since:
        chat.mention("add a test too", thread=card)

    told = chat.answer_to(lambda: chat.slack.click(offer, "Just answer it"))

    assert "already" in chat.answer_to(lambda: chat.slack.click(offer, "Just answer it")).content
    assert [one.request for one in chat.tasks()[1:]] == ["can you make it faster?"]
    if said_since:
        assert chat.get(task).steering == ["add a test too"] and "can't take back" in told.content
    else:
        now = chat.drive(task)
        assert (now.status, now.change, now.review) == ("completed", task.change, task.review)
        assert len(chat.runs("work")) == 1 and "as it was" in told.content


@pytest.mark.thorough
def test_a_question_needs_no_approver_and_under_a_landed_task_makes_no_plan(chat):
    card, task = chat.finished(), chat.task
    chat.settings(slack={"approvers": [OWNER]})
    chat.mention("is it thread-safe?", thread=card, user=COLLEAGUE)
    asking = chat.card("The task stays as it is")
    pressed = chat.answer_to(lambda: chat.slack.click(asking, "Make it a change request", COLLEAGUE))
    assert "Only an approver" in pressed.content and not chat.task.about.passed_on

    chat.git("merge", "-q", "--ff-only", task.branch)
    chat.cli("clean")
    chat.mention("thanks!", thread=card)
    chat.mention("why plus?", thread=card)
    assert chat.drive().answer and [one.kind for one in chat.tasks()] == ["change", "ask", "ask"]
    chat.slack.click(chat.thread("It subtracts"), "Make it a change request")
    made = until(lambda: chat.tasks()[3:], "a new plan")[0]
    assert (made.kind, made.request, task.id in made.context) == ("change", "why plus?", True)


@pytest.mark.thorough
def test_yes_to_a_request_for_permission_neither_allows_nor_denies_it(surfaces):
    s = surfaces
    s.connect()
    task = s.waiting("question", Question("", [], "Bash", "make"))
    s.slack.mention("yes, go ahead", thread=s.live_card(task, "Waiting for permission"))
    offer = until(lambda: s.slack.ephemerals, "the offer")[0]
    assert offer.buttons == ["Allow once", "Allow for this task"] and s.repo.tasks.get(task.id).wait


@pytest.mark.thorough
def test_it_says_that_an_unclear_message_took_the_task_out_of_the_landing_queue(chat):
    card, task = chat.finished(), chat.task
    chat.mention("land", thread=card)
    assert chat.get(task).delivery.landing.in_queue
    offer = chat.answer_to(lambda: chat.mention("the name is confusing", thread=card))
    told = chat.answer_to(lambda: chat.slack.click(offer, "Just answer it"))
    assert chat.drive(task).delivery.landing is None
    assert "left the landing queue" in offer.content and "task is as it was" not in told.content
