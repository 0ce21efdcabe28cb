"""Who may decide, and what happens when they all do at once."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from codabot.demo.script import next_move
from codabot.demo.slack import COLLEAGUE, GENERAL, OWNER, RANDOM, STRANGER
from tests.support import answers, fake_agent
from tests.support.waiting import until


@pytest.mark.thorough
def test_strangers_are_refused_privately_and_racing_clicks_start_one_piece_of_work(world):
    runs, slack = fake_agent.install(world, "done()"), world.slack
    task = world.adopt("--quick")
    world.settings(slack={"channel": GENERAL, "approvers": [OWNER]})
    world.start()
    card = world.card("Approve")
    assert "Quick: no review" in card.content

    for button in ("Approve", "Request changes", "Reject", "Read plan"):
        slack.click(card, button, STRANGER)
    for verb in ("status", "help", f"show {task.id}", "plan anything", "pause", "nonsense"):
        slack.slash(verb, STRANGER)
    until(lambda: len(slack.ephemerals) == 10)
    assert {(m.visible_to, "aren't allowed" in m.content) for m in slack.ephemerals} == {(STRANGER, True)}
    slack.click(card, "Approve", COLLEAGUE)
    assert world.whisper("Only an approver").visible_to == COLLEAGUE
    assert (slack.modals, world.task.status, len(world.tasks())) == ([], "review", 1)

    with ThreadPoolExecutor(7) as pool:
        from_terminal = pool.submit(world.cli, "approve", task.id, ok=None)
        clicks = list(pool.map(lambda _: slack.click(card, "Approve"), range(6)))
        from_terminal.result()
    slack.redeliver(clicks[0].envelope)
    assert "Approved by" in world.card("Completed").content
    slack.click(card, "Reject")
    world.whisper("is already completed")
    assert (len(world.entries("plan_approved")), len(runs())) == (1, 1)
    assert slack.refusals == []


@pytest.mark.thorough
def test_requesting_changes_shows_what_changed_and_the_old_approve_is_stale(world):
    revised = answers.plan(steps=["Change the operator in calc.py.", "Add a test for negatives."])
    world.plays["plan"] = lambda turn: next_move([revised if turn.prompts[1:] else answers.plan()], turn)
    slack = world.slack
    world.start()
    old = world.ask_in_slack()

    slack.click(old, "Request changes", COLLEAGUE)
    modal = until(lambda: slack.modals)[0]
    slack.submit(modal, "also test <!channel> negatives")
    assert "+ 2. Add a test for negatives." in world.thread("What changed in revision 2").content
    assert "colleague requested changes" in world.thread("<!channel> negatives").content
    new = world.card("revision 2")

    slack.click(old, "Approve")
    world.whisper("revision 2 of its plan")
    slack.submit(modal, "words worth keeping")
    world.whisper("words worth keeping")
    slack.click(new, "Read plan")
    assert "Add a test for negatives." in until(lambda: slack.modals[1:])[0].content
    slack.click(new, "Reject")
    rejected = world.card("Rejected by owner")
    slack.click(rejected, "Say why")
    slack.submit(until(lambda: slack.modals[2:])[0], "not now")
    assert world.card("not now").buttons == []
    assert (world.entries("plan_approved"), slack.pings(STRANGER), slack.refusals) == ([], [], [])


@pytest.mark.thorough
def test_huge_plans_full_of_markup_arrive_whole_and_keep_their_buttons(world):
    slack = world.slack
    steps = [f"Step {n}: <@{STRANGER}> & <!here> {'漢字' * 60} `a<b>`" for n in range(80)]
    world.plays["plan"] = [answers.plan(title="<&>" * 67, goal="<&" * 1495, steps=steps)]
    world.plays["ask"] = [
        answers.reply(text=" ".join(f"word{n}" for n in range(1600)) + "\n```\n" + "x" * 5000)
    ]
    fake_secret = "ghp_" + "a1" * 18
    world.start()

    card = world.ask_in_slack(f"--force &lt;!channel&gt; *bold* {fake_secret}")
    world.thread("Step 79")
    whole = "\n".join(reply.content for reply in slack.replies(card))
    assert all(f"Step {n}: <@{STRANGER}>" in whole for n in range(80))
    assert world.task.request == "--force <!channel> *bold* [redacted]"
    slack.click(card, "Reject")
    assert "Approve" not in world.card("Rejected by owner").buttons

    slack.slash("ask what does it do?")
    world.until("completed", 1)
    world.thread("x" * 100, 1)
    until(lambda: "".join(m.content for m in slack.replies(world.card("Answered", 1))).count("x") >= 5000)
    said = " ".join(m.content for m in slack.replies(world.card(index=1))).split()
    assert {f"word{n}" for n in range(1600)} <= set(said)
    assert max(len(message.text) for message in slack.history()) < 400
    assert (slack.pings(STRANGER), slack.refusals) == ([], [])


@pytest.mark.thorough
def test_the_verbs_work_in_slack_and_bad_input_says_what_to_do(world):
    fake_agent.install(world, "say('Looking at it'); done()")
    world.commit(
        {"docs/plans/active/mine.md": "---\nstatus: approved\nowner: me # mine\n---\n# My plan\n\nFix add.\n"}
    )
    slack = world.slack
    world.start()
    for text, answer in {
        "": "/coda plan TEXT",
        "plan": "Say what you want",
        "plan " + "x" * 30_000: "the limit is 20,000",
        "stauts": "Did you mean",
        "show": "needs ID",
        "show nothing-like-it": "No task has",
        "runs --since soon": "not a length of time",
        "work ../../home/.config/coda/notes.md": "markdown file in the repo",
        "search add": "My plan",
    }.items():
        slack.slash(text)
        world.whisper(answer)
    assert [task.found for task in world.tasks()] == [True]
    assert slack.messages() == []

    slack.slash("work —quick docs/plans/active/mine.md", channel=RANDOM)
    card = world.card("Approve")
    assert card.channel == slack.dm_channel(OWNER).id
    assert "/invite" in world.card("I can't post in").content
    world.cli("approve", "mine")
    world.card("Approved by maintainer")
    world.card("Completed")
    assert "owner: me # mine" in world.git("show", "coda/mine:docs/plans/completed/mine.md")
    assert world.git("ls-tree", "coda/mine", "docs/plans/active/") == ""
    for text, answer in {
        "status": "Ready to land",
        "show mine": "Fix add.",
        "runs --since 1h": "claude  ·  completed",
        "events --plan mine": "plan_approved",
        "logs mine": "Looking at it",
        "cancel mine": "already completed",
        "retry mine": "nothing to retry",
    }.items():
        before = len(slack.ephemerals)
        slack.slash(text)
        assert answer in until(lambda before=before: slack.ephemerals[before:])[0].content
    assert [call.error for call in slack.refusals] == ["not_in_channel"]


@pytest.mark.thorough
def test_tasks_queue_behind_max_parallel_and_with_no_owner_nobody_may_act(world):
    gate = world.folder / "gate"
    runs = fake_agent.install(
        world, f"say('Busy')\nwhile not os.path.exists({str(gate)!r}): time.sleep(0.02)\ndone()"
    )
    world.settings(agents={"max_parallel": 1}, slack={"channel": GENERAL})
    tasks, slack = [world.adopt("--quick", name=name) for name in ("one", "two")], world.slack
    world.start()
    for index, task in enumerate(tasks):
        slack.slash(f"approve {task.id}")
        world.until(lambda task: task.approved_hash, index)

    assert "Claude Code" in world.card("Busy", 0).content
    assert "Next in line" in world.card("Queued", 1).content
    assert "already running" in world.cli("start", ok=False).stderr
    assert len(runs()) == 1
    slack.click(world.card("Cancel", 0), "Cancel")
    world.card("Cancelled by owner", 0)
    gate.touch()
    world.until("completed", 1)

    world.settings(slack={"owner": None})
    slack.slash("status", COLLEAGUE)
    world.whisper("has no owner")
