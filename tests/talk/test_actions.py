"""Each action works on every surface, and the ones that take two writes or a lock do so safely."""

import re
import shlex
import threading
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pytest

from codabot.cli.verbs import command_for
from codabot.demo.slack import OWNER
from codabot.service import choices, requests
from codabot.service.actions import ACTIONS
from codabot.service.decisions import TaskActions
from codabot.service.verbs import VERBS
from codabot.service.view import view_of
from codabot.slack import conversation, thread_context
from codabot.state import queries
from codabot.tasks.errors import CodaError, Stale
from codabot.tasks.records import Block, Card, Finding, Question
from tests.support.waiting import until
from tests.talk.surfaces import Surfaces
from tests.web.stage import PERSON

WORDS = "my words"
FINDINGS = [Finding("f1", "P2", "No jitter", "")]
QUESTION, PERMISSION = Question("Which?", ["Left"]), Question("", [], "Bash", "make")
NETWORK = Question("To fetch the wheels.", [], "network", "network")


def rejected(s):
    return s.record(s.record(s.plan(), "plan_rejected", reason=""), "task_released")


def blocked_in_work(s):
    s.enter_context(mock.patch("codabot.loop.host.LocalHost.agents", return_value=["claude", "codex"]))
    return s.record(s.run(s.working(), "codex"), "task_blocked", block=Block("It is stuck."))


CASES = {
    "approve": (Surfaces.plan, "plan_approved"),
    "approve_and_land": (Surfaces.plan, "plan_approved"),
    "land": (Surfaces.completed, "landing_requested"),
    "land_anyway": (lambda s: s.completed("already_red"), "landing_requested"),
    "withdraw": (Surfaces.queued, "landing_withdrawn"),
    "dismiss_refusal": (Surfaces.refused, "landing_withdrawn"),
    "as_change": (Surfaces.side_question, "question_passed_on"),
    "revert": (Surfaces.landed, "task_created"),
    "revise": (Surfaces.plan, "changes_requested"),
    "reject": (Surfaces.plan, "plan_rejected"),
    "tonight": (Surfaces.plan, "plan_approved"),
    "explain": (rejected, "rejection_explained"),
    "option": (lambda s: s.waiting("question", QUESTION), "task_resumed"),
    "answer": (lambda s: s.waiting("question", QUESTION), "task_resumed"),
    "allow_once": (lambda s: s.waiting("question", PERMISSION), "task_resumed"),
    "allow_task": (lambda s: s.waiting("question", PERMISSION), "task_resumed"),
    "deny": (lambda s: s.waiting("question", PERMISSION), "task_resumed"),
    "retry": (Surfaces.blocked, "task_retried"),
    "retry_note": (Surfaces.blocked, "task_retried"),
    "retry_with": (blocked_in_work, "task_retried"),
    "skip": (Surfaces.blocked, "step_skipped"),
    "go_on": (lambda s: s.waiting("budget"), "task_resumed"),
    "go_on_without": (lambda s: s.waiting("lost_parent"), "stack_changed"),
    "start_now": (lambda s: s.waiting("tonight"), "task_resumed"),
    "fix": (lambda s: s.completed(findings=FINDINGS), "follow_up_requested"),
    "dismiss": (lambda s: s.completed(findings=FINDINGS), "finding_dismissed"),
    "fix_pull_request": (Surfaces.in_trouble, "follow_up_requested"),
    "dismiss_trouble": (Surfaces.in_trouble, "trouble_dismissed"),
    "verify": (lambda s: s.completed("already_red"), "verify_requested"),
    "plan_this": (Surfaces.brainstormed, "brainstorm_chosen"),
    "keep_coda": (Surfaces.in_conflict, "issue_conflict_settled"),
    "keep_tracker": (Surfaces.in_conflict, "issue_conflict_settled"),
    "say": (Surfaces.working, "steered"),
    "cancel": (Surfaces.working, "task_cancelled"),
}
"""For each action, how to get a task that offers it, and the entry that it adds."""


def typed(choice):
    return re.sub(r" \[?[A-Z]+\]?$", f" {WORDS}" if choice.prompt else "", choice.command)


def by_slack_button(s, task, choice):
    if choice.place == "message":
        card = s.drawn(task)
        task.position = s.record(task, "card_posted", card=Card(card.channel, card.ts, card.ts)).position
        s.slack.mention(WORDS, thread=card)
        return
    before = len(s.slack.modals)
    s.slack.click(s.drawn(task), choice.label)
    if choice.prompt:
        s.slack.submit(until(lambda: s.slack.modals[before:], "a modal")[0], WORDS)


def by_slash_command(s, task, choice):
    s.slack.slash(typed(choice))


def by_terminal(s, task, choice):
    assert f"codabot {choice.command}" in s.cli("status", task.id)
    s.cli(*shlex.split(typed(choice)))


def by_page(s, task, choice):
    page = s.http.get(s.page(task, "changes" if choice.place == "finding" else "")).text
    form = re.search(
        rf'action="([^"]+)"[^>]*>\s*<input type="hidden" name="choice" value="{choice.name}">(.*?)</form>',
        page,
        re.DOTALL,
    )
    fields = {"choice": choice.name, "argument": WORDS if choice.prompt else ""}
    fields |= dict(re.findall(r'name="(\w+)" value="([^"]*)"', form[2]))
    s.http.post(form[1], data=fields).raise_for_status()


def by_api(s, task, choice):
    shown = s.http.get(f"/api/tasks/{task.id}").json()
    given = next(c for c in shown["choices"] + shown["other_choices"] if c["name"] == choice.name)
    body = {
        "choice": choice.name,
        "seen": shown["seen"],
        "argument": WORDS if given["prompt"] else given["argument"],
    }
    s.http.post(f"/api/tasks/{task.id}/decisions", json=body).raise_for_status()


def added_for(s, task):
    """The task's new entries, or else those of the task that reverts it."""
    of_reverts = [s.repo.tasks.entries(revert.id)[0] for revert in queries.reverting(s.repo.tasks, task.id)]
    return s.repo.tasks.entries(task.id)[task.position :] or of_reverts


@pytest.mark.thorough
def test_every_action_adds_the_same_entry_on_every_surface(surfaces):
    s = surfaces
    s.service.people.change(OWNER, {"quiet_hours": {"start": "22:00", "end": "08:00"}})
    s.listen()
    for name, (stage, expected) in CASES.items():
        added = []
        for surface in (by_slack_button, by_slash_command, by_terminal, by_page, by_api):
            task = stage(s)
            choice = next(c for c in view_of(s.service, task).all_choices if c.name == name)
            surface(s, task, choice)
            (entry,) = until(lambda task=task: added_for(s, task), f"{name} {surface}")
            added.append((entry.type, str(entry.data)))
            assert not choice.prompt or WORDS in str(entry.data), (name, surface)
        assert {kind for kind, _ in added} == {expected}, name
        assert len(set(added)) == 1 or name in ("tonight", "land", "land_anyway", "revert"), added


def test_every_action_has_a_verb_a_command_and_a_case_above():
    of_reviews = {"post", "post_finding", "fix_all", "review_again"}  # tests/reviews/ presses these
    assert set(CASES) | of_reviews == set(ACTIONS)
    for action in ACTIONS.values():
        flags = [f"--{param.name}" for param in VERBS[action.verb].params]
        assert command_for(action.verb) and (action.selector in flags or not action.selector.startswith("--"))


@pytest.mark.thorough
def test_a_command_that_names_no_one_action_says_what_it_takes(surfaces):
    s = surfaces
    assert "exactly one of `--coda` or `--tracker`" in s.cli("keep", s.in_conflict().id, ok=False)
    assert "They are: f1." in s.cli("dismiss", s.completed(findings=FINDINGS).id, ok=False)
    assert "--pull-request" in s.cli("fix", s.in_trouble().id, ok=False)
    assert "`once`, `task` or `deny`" in s.cli("answer", s.waiting("question", PERMISSION).id, "ok", ok=False)
    assert "nothing to verify" in s.cli("verify", s.working().id, ok=False)
    said = ["fix this", "verify signatures", "fix 2026-03-02-login", "cancel login"]
    assert [conversation.is_command(*text.split(maxsplit=1)) for text in said] == [False, False, True, True]


@pytest.mark.thorough
def test_plan_this_makes_one_task_despite_a_full_queue_a_crash_and_a_double_click(surfaces, monkeypatch):
    s = surfaces

    def press(task):
        try:
            return choices.choose(s.service, PERSON, task.reference, "plan_this", task.state_position).id
        except Stale:
            return None

    def plans():
        return [row["id"] for row in s.http.get("/api/tasks").json()["items"] if row["kind"] == "change"]

    task = s.brainstormed()
    with monkeypatch.context() as patch, pytest.raises(CodaError, match="queued already"):
        patch.setattr(requests, "LONGEST_QUEUE", 0)
        press(task)
    assert ("Plan this" in s.drawn(task).buttons, plans()) == (True, [])

    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(TaskActions, "record", lambda *_: 1 / 0)
        press(task)
    assert [press(task)] == plans()
    assert "Plan this" not in s.drawn(task).buttons

    with ThreadPoolExecutor(8) as pool:
        assert len(list(filter(None, pool.map(press, [s.brainstormed()] * 8)))) == 1
    assert len(plans()) == 2


@pytest.mark.thorough
def test_cancel_during_a_follow_up_cancels_only_that(surfaces):
    s = surfaces
    done = s.completed(findings=FINDINGS)
    s.cli("fix", done.id)
    assert "Cancel this follow-up?" in str(s.drawn(done).blocks)
    assert f"{done.id} is as it was." in s.cli("cancel", done.id)
    now = s.record(done, "task_released")
    assert now.review == done.review and now.status == "completed"

    s.cli("tell", done.id, WORDS)
    seen_before_it_began = TaskActions(s.service, PERSON, s.repo, now)
    assert seen_before_it_began.cancel().status == "completed"
    with pytest.raises(Stale, match="already completed"):
        seen_before_it_began.cancel()


@pytest.mark.thorough
@pytest.mark.parametrize(("answer", "told"), [("task", "It is now on for this task"), ("deny", "was denied")])
def test_a_request_for_the_network_is_worded_as_one(surfaces, answer, told):
    s = surfaces
    task = s.waiting("question", NETWORK)
    card = s.drawn(task)
    for shown in (card.content, s.home().content, s.cli("status", task.id), s.http.get(s.page(task)).text):
        assert "asks for the network for this task" in shown and NETWORK.text in shown
        assert "wants to use" not in shown
    assert card.buttons == ["Allow for this task", "Deny", "Cancel"]
    s.cli("answer", task.id, answer)
    after = s.repo.tasks.get(task.id)
    assert "network" in after.inbox[-1] and told in after.inbox[-1] and "same call" not in after.inbox[-1]
    assert [(grant.tool, grant.once) for grant in after.grants] == (
        [("network", False)] if answer == "task" else []
    )


@pytest.mark.thorough
def test_messages_in_one_thread_are_handled_in_order_while_other_threads_go_on(surfaces, monkeypatch):
    s, go_on, gather = surfaces, threading.Event(), thread_context.gather

    def slow_for_the_first(api, message, **options):
        assert not message["text"].endswith(" 0") or go_on.wait(60)
        return gather(api, message, **options)

    monkeypatch.setattr(thread_context, "gather", slow_for_the_first)
    s.connect()
    one, other = s.working(), s.working()
    words = [str(number) for number in range(12)]
    for text in words:
        s.slack.mention(text, thread=s.live_card(one, one.title))
    s.slack.mention("elsewhere", thread=s.live_card(other, other.title))
    until(lambda: s.repo.tasks.get(other.id).steering, "the other thread")
    go_on.set()
    until(lambda: len(s.repo.tasks.get(one.id).steering) == len(words), "all of the messages")
    assert s.repo.tasks.get(one.id).steering == words


@pytest.mark.thorough
def test_verify_runs_in_the_foreground_when_no_bot_does(world):
    task = world.adopt("--quick")
    assert "Ready to land" in world.cli("approve", task.id).stdout
    world.git("switch", "-q", task.branch)
    world.commit({"calc.py": "# BUG\n"})
    world.git("switch", "-q", "main")
    assert world.json("status")[0]["verdict"] == "stale"
    runs = len(world.json("runs"))
    assert "Checks failed" in world.cli("verify", task.id).stdout
    assert (world.json("status")[0]["verdict"], len(world.json("runs"))) == ("failed", runs)
