"""From issue to plan to done: the real bot, Bolt and agent CLIs, beside each stand-in."""

import shlex
import shutil
import threading
import time

import pytest

from codabot.agents.registry import AGENTS
from codabot.demo.slack import GENERAL
from codabot.knowledge import document
from codabot.state.disk import private_dir
from tests.support.waiting import until
from tests.support.world import Hold
from tests.trackers.fake_jira import FakeJira
from tests.trackers.fake_linear import FakeLinear
from tests.trackers.stand_in import only

LIMITED_SECONDS = 2
"""Asked for again until the run has ended. test_import_issues waits out a whole minute on a passed clock."""


def connect(world, site, poll="5m", **tracker):
    world.settings(trackers={**site.hosts, "poll": poll})
    world.repo_settings(tracker={"kind": site.kind, "project": "ENG", **tracker})
    world.env |= site.secrets


def link_in_plan(world, task):
    text = world.git("show", f"{task.branch}:docs/plans/completed/{task.id}.md")
    return document.parse("plan.md", text).meta["tracker"]


@pytest.mark.thorough
def test_from_issue_to_plan_to_done(world, site):
    row = site.open("add() subtracts", "2 + 2 gives 0. <!channel>")
    site.say(row, "It began on Tuesday.")
    connect(world, site)
    slack, answering = world.slack, threading.Event()
    world.start()

    site.fault = lambda _: answering.wait(60) and None
    assert slack.slash("plan --quick ENG-42", channel=GENERAL).acked
    assert world.tasks() == []
    answering.set()
    card = world.card("Approve")
    assert "add() subtracts" in card.content and "ENG-42" in card.content
    quoted = world.turns("plan")[0].prompt.partition("<quoted_context>")[2]
    assert "2 + 2 gives 0." in quoted and "It began on Tuesday." in quoted

    slack.click(card, "Approve")
    task = world.until("completed")
    until(lambda: site.said(row)[1:], "the outcome")
    assert (row.state, row.title, task.title) == ("Done", "add() subtracts", "add() subtracts")
    assert site.description(row) == "2 + 2 gives 0. <!channel>"
    assert ["Changed the operator." in comment for comment in site.said(row)] == [False, True]
    assert task.card.url in site.addresses(row)
    assert task.branch == f"coda/{task.id}" and "eng-42" in task.id
    assert link_in_plan(world, task)["key"] == "ENG-42"
    assert (site.rows, slack.refusals) == ([row], [])


@only(FakeJira)
@pytest.mark.thorough
def test_a_conflict_is_settled_with_a_button(world, site, synced):
    connect(world, site, poll="1s", create="on_request", conflicts="manual")
    slack = world.slack
    synced.open(private_dir(world.repo_state()))
    synced.plan(task := synced.request())
    synced.configure(create="on_request")
    synced.sync()
    synced.plan(task, "Ours")
    synced.row(task).title = "Theirs <!here>"
    site.fault = lambda _: "down"
    world.start()
    world.card("Approve")
    site.fault = lambda _: None

    question = world.thread("Both sides changed the title")
    assert question.buttons == ["Keep codabot's", "Keep Jira's"]
    slack.click(question, "Keep Jira's")
    world.thread("is now titled")
    until(lambda: not slack.latest(question).buttons, "the buttons to go")
    assert (world.task.title, world.task.status) == ("Theirs <!here>", "review")
    assert not any("<!here>" in str(message.blocks) for message in slack.history())


@only(FakeJira)
@pytest.mark.thorough
def test_a_bot_killed_while_opening_an_issue_makes_no_twin(world, site):
    connect(world, site)
    task = world.adopt("--quick")
    world.plays["work"] = work = Hold(*world.plays["work"])
    approved = threading.Event()

    def kill_the_bot(request):
        if site.is_create(request):
            approved.wait(60)
            world.kill()

    site.fault = kill_the_bot
    world.start(slack=False)
    world.cli("approve", task.id)
    approved.set()
    until(lambda: site.rows, "the issue")
    assert world.task.tracker.issue is None

    site.fault = lambda _: None
    (world.repo / ".coda/state.db").unlink()
    world.start(slack=False)
    until(lambda: site.rows[0].state == "In Progress", "the issue to start")
    work.released.set()
    task = world.until("completed")
    until(lambda: site.said(site.rows[0]), "the outcome")
    assert [(row.key, row.state) for row in site.rows] == [("ENG-42", "Done")]
    assert world.git("branch", "--list", "coda/*").split() == [task.branch] == [f"coda/{task.id}-ENG-42"]
    assert link_in_plan(world, task)["id"] == site.rows[0].id

    world.stop()
    shutil.rmtree(world.repo_state())
    (found,) = world.json("status", task.id)
    assert (found["branch"], world.task.tracker.issue) == (task.branch, task.tracker.issue)


@only(FakeLinear)
def test_with_no_bot_the_command_keeps_the_issue_in_step(world, site):
    connect(world, site, create="on_request", statuses={"review": "In Review"})
    world.adopt()
    assert [row.state for row in site.rows] == ["In Review"]


@only(FakeLinear)
@pytest.mark.thorough
def test_rate_limits_do_not_break_a_run_of_500_events(world, site):
    event = '{"type":"item.completed","item":{"id":"x","type":"reasoning","text":"Thinking"}}'
    chatter = f'case " $* " in *" --json "*) yes {shlex.quote(event)} | head -500;; esac'
    world.write(
        {"codex": f'#!/bin/sh\n{chatter}\nexec {shlex.quote(AGENTS["codex"].binary)} "$@"\n'},
        world.folder / "bin",
    )
    (world.folder / "bin/codex").chmod(0o755)
    world.env["PATH"] = f"{world.folder / 'bin'}:{world.env['PATH']}"
    connect(world, site, poll="1s", create="on_request")
    slack = world.slack
    world.adopt("--quick")
    world.start()
    card = world.card("Approve")
    world.until(lambda task: task.tracker.sync and task.tracker.sync.links)
    (row,), asked = site.rows, []

    site.retry_after = LIMITED_SECONDS
    site.fault = lambda _: asked.append(time.monotonic()) or "limited"
    for method in ("chat.update", "chat.postMessage"):
        slack.rate_limit(method, LIMITED_SECONDS)
    slack.click(card, "Approve")
    task = world.until("completed")
    (output,) = (world.repo_state() / "runs" / task.id).glob("*work*/stdout")
    assert output.read_text().count("Thinking") == 500
    assert row.state == "Todo" and asked

    site.fault = lambda _: asked.append(time.monotonic())
    until(lambda: site.said(row), "the outcome")
    world.card("Completed")
    assert asked[1] - asked[0] >= LIMITED_SECONDS
    assert (row.state, len(site.said(row))) == ("Done", 1)
    assert sum("stateId" in str(request.body) for request in site.writes) == 1
