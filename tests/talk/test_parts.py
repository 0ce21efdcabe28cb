"""A plan in parts, a list and a stack, as Slack shows them."""

import pytest

from codabot.alerts.store import AlertStore
from codabot.demo.slack import COLLEAGUE, GENERAL, OWNER
from codabot.service import lists
from codabot.service.task_request import Request
from codabot.state import queries
from codabot.tasks import events
from codabot.tasks.basics import CODABOT, Actor
from codabot.tasks.records import Wait
from tests.support import answers
from tests.support.stacker import DIAMOND, Stacker, part
from tests.support.waiting import until
from tests.talk.chat import Chat


class StackChat(Chat, Stacker):
    def feature(self, parts):
        self.plans["feature"] = {"parts": parts}
        self.slack.slash("plan --quick feature")
        self.drive()
        return self.card("Approve")

    def press(self, card, button, user=OWNER):
        head = self.service.repo().tasks.head
        self.slack.click(card, button, user)
        until(lambda: self.service.repo().tasks.head != head, button)

    def alerts(self):
        """The kind and the person of each alert that has been raised, once all entries are followed."""
        self.service.repo().tasks.append(self.tasks()[0].id, events.Notice("The end"), CODABOT)
        self.thread("The end", 0)
        marker = self.adopt(name=f"marker{len(self.tasks())}")
        ledger = AlertStore(self.service.store)
        until(lambda: any(alert.task == marker.reference for alert in ledger.open()), "the last alert")
        rows = self.service.store.db.execute("SELECT key FROM alerts").fetchall()
        return [row[0].partition("/")[2][len("2026-01-01-") :] for row in rows if "marker" not in row[0]]

    def app_home(self):
        self.slack.open_home()
        return until(lambda: self.slack.homes.get(OWNER), "Home")


@pytest.fixture
def chat(tmp_path):
    with StackChat(tmp_path) as chat:
        yield chat


@pytest.mark.thorough
def test_a_plan_in_parts_has_one_card_one_thread_and_one_report(chat):
    card = chat.feature(DIAMOND)
    assert "*4 parts*" in card.content and "*4.* Add top  _after 2, 3_" in card.content
    chat.work["left1"] = lambda run: answers.work(outcome="stuck", summary="Which left?")
    chat.press(card, "Approve and land", COLLEAGUE)
    chat.run_queue()

    asking = chat.thread("Part 2 of", 0)
    assert (
        "Retry" in asking.buttons and "*2.* Add left1  _after 1 · Blocked_" in chat.card("Blocked", 0).content
    )
    home = chat.app_home().content
    assert ("Waiting for you (1)" in home, "Running (1)" in home, "Add root" in home) == (True, True, False)
    del chat.work["left1"]
    chat.mention("use the upper left", thread=card)
    assert "use the upper left" in chat.named("left1").inbox[-1] and not chat.tasks()[0].steering
    until(lambda: "Retried by owner" in chat.slack.latest(asking).content, "the part's buttons to go")
    chat.run_queue()

    report = until(
        lambda: [m for m in chat.slack.dms() if "Landed (1)" in m.content and "feature" in m.content]
    )
    assert report[-1].text == "Landing on main: 1 landed" and chat.card("*Landed*", 0)
    assert [message.ts for message in chat.slack.messages(GENERAL)] == [card.ts]
    assert [task.card for task in chat.tasks()[1:]] == [None] * 4 and chat.slack.refusals == []
    assert [key.split(":")[:2] for key in chat.alerts() if "-part" in key and ":landing:" not in key] == [
        ["feature-part2", "blocked"]
    ]


@pytest.mark.thorough
def test_parts_that_wait_for_their_one_budget_ask_once_and_a_question_stops_none(chat):
    card = chat.feature([part("a"), part("b")])
    chat.press(card, "Approve")
    whole = chat.drive(chat.tasks()[0])
    chat.mention("how is it going?", thread=card)
    assert (chat.task.about.task, [task.steering for task in chat.tasks()]) == (whole.id, [[]] * 4)

    for name in "ba":
        wait = events.TaskWaiting(Wait("budget", "The budget is used up."))
        chat.service.repo().tasks.append(chat.named(name).id, wait, CODABOT)

    assert [key.split(":")[:2] for key in chat.alerts() if "-part" in key] == [["feature-part2", "blocked"]]
    assert sum("Go on" in message.buttons for message in chat.slack.replies(card)) == 1


@pytest.mark.thorough
def test_a_pasted_list_makes_a_card_each_and_approve_all_takes_only_what_it_showed(chat):
    told = chat.answer_to(lambda: chat.mention("• one\n• two\n• three"))
    assert "Started 3 tasks" in told.content and "put a sentence before it" in told.content
    assert "one message lists them with Approve all" in told.content
    chat.run_queue()
    assert len({chat.card("Approve", index).ts for index in range(3)}) == 3
    assert all(task.card.thread == task.card.ts for task in chat.tasks())
    shown = chat.answer_to(lambda: chat.slack.slash("status"))
    chat.drive(chat.act(chat.named("two")).revise("Smaller"))
    chat.ask("four")

    told = chat.answer_to(lambda: chat.slack.click(shown, "Approve and land all"))

    assert "Approved 2 plans" in told.content and "at revision 2, not 1" in told.content
    assert [task.delivery.land_when_done for task in chat.tasks()] == [True, False, True, False]
    assert "Approve all" in chat.app_home().buttons


@pytest.mark.thorough
def test_the_ten_plans_of_a_list_come_in_one_message_and_one_tap_approves_them(chat):
    names = [f"item{letter} of a list with a title as long as real titles are" for letter in "abcdefghij"]
    chat.answer_to(lambda: chat.slack.slash("plan " + "\n".join(f"- {name}" for name in names)))
    *early, last = chat.tasks()
    for task in early:
        chat.drive(task)
    ledger = AlertStore(chat.service.store)
    until(lambda: len(ledger.open()) == len(early), "nine alerts")
    assert chat.slack.dms() == []

    chat.drive(last)
    (told,) = until(chat.slack.dms, "the message")
    assert "For the 10 plans above" in told.content and told.buttons.count("Read plan") == 10
    chat.slack.click(told, "Approve and land all")

    until(lambda: all(task.delivery.land_when_done for task in chat.tasks()), "ten approvals")


def test_a_plan_counts_as_being_written_if_its_task_changed_just_before_the_query(tmp_path, monkeypatch):
    with Stacker(tmp_path) as local:
        query = queries._tasks

        def change_and_query(*arguments):
            monkeypatch.setattr(queries, "_tasks", query)
            lists.submit_each(local.service, Actor("cli", "me", "me", key="k"), repo, Request("- a\n- b"))
            return query(*arguments)

        repo = local.service.repo()
        monkeypatch.setattr(queries, "_tasks", change_and_query)
        assert lists.being_planned(repo) == {"k"}


def test_a_list_asked_for_in_a_dm_also_gets_the_message_that_approves_all_of_it(chat):
    dm = chat.slack.dm_channel(OWNER).id
    chat.answer_to(lambda: chat.slack.slash("plan\n- left\n- right", channel=dm))
    for task in chat.tasks():
        chat.drive(task)

    (told,) = until(
        lambda: [m for m in chat.slack.dms() if "Approve and land all" in m.buttons], "the message"
    )
    chat.slack.click(told, "Approve and land all")

    until(lambda: [task.delivery.land_when_done for task in chat.tasks()] == [True, True], "two approvals")


@pytest.mark.thorough
def test_a_child_that_fails_after_its_parent_changed_raises_an_alert(chat):
    parent = chat.done("base")
    chat.slack.slash(f"plan --quick --after {parent.id} right")
    chat.drive(until(lambda: chat.tasks()[1:])[0])
    card = chat.card("Approve")
    assert f"After: `{parent.id}`" in card.content
    chat.press(card, "Approve")
    chat.run_queue()

    chat.work["base"] = {"left.txt": "clashes with right.txt\n"}
    chat.act(parent).say("more")
    chat.run_queue()

    assert chat.judge(chat.named("right")).verdict == "failed" and chat.thread("The checks ran again", 1)
    assert len([key for key in chat.alerts() if key.startswith("right:moved")]) == 1
