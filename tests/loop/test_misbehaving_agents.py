"""Agents that hang, flood, lie or leave things behind."""

import json
import signal
import subprocess
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import psutil
import pytest

from codabot.agents import limits
from tests.support import answers, fake_agent
from tests.support.waiting import until

STUBBORN = """
child = ["sh", "-c", "trap '' INT TERM; echo; sleep 250"]
launcher = f"import subprocess; subprocess.Popen({child!r}, start_new_session=True)"
subprocess.Popen([sys.executable, "-c", launcher], stdout=subprocess.PIPE).stdout.readline()
"""


@pytest.mark.thorough
def test_a_result_without_an_exit_and_a_grandchild_on_stdout_both_succeed(world):
    fake_agent.install(world, "subprocess.Popen(['sleep', '250']); done(); time.sleep(250)")
    world.cli("approve", world.adopt("--quick").id)
    assert world.entries("agent_finished")[0].data["ended"] == "lingered"
    assert (world.task.status, world.processes()) == ("completed", [])


@pytest.mark.thorough
def test_a_huge_line_in_odd_pieces_and_a_warning_do_not_stop_the_reader(world):
    runs = fake_agent.install(
        world,
        """
        huge = {"type": "assistant", "message": {"content": [{"type": "text", "text": "é" * 2_500_000}]}}
        line = json.dumps(huge, ensure_ascii=False).encode() + b"\\nwarning: not JSON \\xff\\n[1]\\n"
        for start in range(0, len(line), 333_333):
            os.write(1, line[start : start + 333_333])
        emit(type="assistant", message="of the wrong shape")
        done()
        """,
    )
    world.env["SLACK_BOT_TOKEN"] = world.env["GITHUB_TOKEN"] = world.env["GITEA_TOKEN"] = "not-for-agents"
    world.cli("approve", world.adopt("--quick").id)
    assert world.task.status == "completed"
    assert "not-for-agents" not in runs()[0]["env"].values()
    assert "bypassPermissions" not in runs()[0]["argv"]


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("limit", "chatter", "reason"),
    [("silence", "", "stalled"), ("work", "say('thinking')", "ran out of time")],
)
def test_a_stall_or_a_time_out_ends_the_whole_tree_and_can_be_resumed(world, limit, chatter, reason):
    hang = (
        f"if run == 1:\n  say('starting')\n  exec({STUBBORN!r})\n  while True: time.sleep(0.1); {chatter}\n"
    )
    runs = fake_agent.install(world, hang + "done()")
    world.settings(time_limits={limit: "2s"})

    assert reason in world.cli("approve", world.adopt("--quick").id, ok=False).stdout
    assert world.json("runs")[0]["status"] == "timeout"
    assert world.processes() == []

    world.settings(time_limits={limit: "5m"})
    world.cli("retry", "fix-add")
    assert "--resume=fake-session" in runs()[1]["argv"]


@pytest.mark.thorough
def test_cancel_and_a_normal_exit_leave_nothing_and_touch_nothing_else(world):
    runs = fake_agent.install(
        world, STUBBORN + "done() if run == 1 else (fix(), say('at it'), time.sleep(250))"
    )
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as bystander:
        world.cli("approve", world.adopt("--quick", name="exits").id)
        assert world.processes() == []

        task = world.adopt("--quick", name="hangs")
        world.start(slack=False)
        world.cli("approve", task.id)
        until(lambda: len(runs()) == 2 and "at it" in world.cli("status", task.id).stdout)
        world.kill()
        world.cli("cancel", task.id)

        assert world.processes() == []
        assert bystander.poll() is None
    assert world.git("log", "-1", "--format=%s", f"{task.branch}~").startswith("WIP")
    assert "a + b" in world.git("show", f"{task.branch}:calc.py")
    assert len(world.git("worktree", "list").splitlines()) == 1


@pytest.mark.thorough
@pytest.mark.parametrize("code", [0, 1])
def test_a_usage_limit_notice_parks_the_task_until_the_reset(world, code):
    notice = "You've hit your session limit · resets 11pm (Europe/Paris)"
    runs = fake_agent.install(
        world,
        f"""
        say("hm")
        if run == 1:
            result(result={notice!r}, is_error={bool(code)})
            sys.exit({code})
        done()
        """,
    )
    world.cli("approve", world.adopt("--quick").id)

    wait = world.task.wait
    assert (wait.kind, f"{wait.until.astimezone(ZoneInfo('Europe/Paris')):%H:%M}") == ("usage_limit", "23:00")
    world.cli("retry", "fix-add")
    assert "--resume=fake-session" in runs()[1]["argv"]


@pytest.mark.thorough
def test_a_parked_task_resumes_by_itself_or_moves_to_the_other_agent(world):
    runs = fake_agent.install(
        world,
        """
        if run in (1, 3):
            sys.exit(result(result=f"Claude AI usage limit reached|{int(time.time()) + 2}", is_error=True))
        fix()
        result(result="Usage limit reached is what the API says.", structured_output={
            "outcome": "done", "summary": "You've hit your usage limit, it now says.", "commit_message": ""})
        """,
    )
    world.start(slack=False)
    world.cli("approve", world.adopt("--quick", name="waits").id)
    world.until("completed")
    assert [entry.data["wait"]["kind"] for entry in world.entries("task_waiting")] == ["usage_limit"]

    world.settings(agents={"on_usage_limit": "switch"})
    world.cli("approve", world.adopt("--quick", name="switches").id)
    world.until("completed")
    assert (len(runs()), world.task.sessions["work"].agent) == (3, "codex")


@pytest.mark.parametrize(
    ("notice", "expected"),
    [
        ("5-hour limit reached ∙ resets 3:30am (America/New_York)", "2027-01-11 08:30"),
        ("You've hit your weekly limit · resets Jan 14, 9am (UTC)", "2027-01-14 09:00"),
        ("You've hit your limit · resets Jan 2 at 12am (UTC)", "2028-01-02 00:00"),
        ("You've hit your usage limit. Try again in 2 days 3 hours 5 minutes.", "2027-01-12 15:05"),
        ("You've hit your limit · resets Jan 45, 1pm (Nowhere/Land)", None),
        ("You've hit your limit · resets 25:00 (UTC)", None),
        ("You've hit your limit · resets soon", None),
    ],
)
def test_reset_times(notice, expected):
    assert limits.is_notice(notice)
    reset = limits.reset_time(notice, datetime(2027, 1, 10, 12, tzinfo=UTC))
    assert reset == (datetime.fromisoformat(f"{expected}Z") if expected else None)
    assert not limits.is_notice(
        "I changed the uploader so that it backs off when the usage limit is reached."
    )


def test_what_a_reviewer_changes_reaches_neither_the_branch_nor_the_next_step(local):
    def review(run):
        run.write({"calc.py": "sabotage", "extra": "x"})
        return answers.review()

    def compound(run):
        seen = f"{(run.tree / 'extra').exists()} {(run.tree / 'calc.py').read_text()}"
        return answers.note(action="skip", reason=seen)

    local.agents |= {"review": review, "compound": compound}
    task = local.adopt()
    local.cli("approve", task.id)
    assert local.task.lesson.skipped.startswith("False def add")
    assert "a + b" in local.git("show", f"{task.branch}:calc.py")
    assert "extra" not in local.git("ls-tree", "--name-only", task.branch)


@pytest.mark.thorough
def test_time_asleep_does_not_count(world):
    gate = world.folder / "gate"
    runs = fake_agent.install(
        world, f"while not os.path.exists({str(gate)!r}): time.sleep(0.02)\ntime.sleep(0.5); done()"
    )
    world.settings(time_limits={"work": "6s"})
    world.start(slack=False)
    world.cli("approve", world.adopt("--quick").id)
    until(runs)
    record = json.loads(next(world.repo_state().glob("runs/*/*-work/process.json")).read_text())

    psutil.Process(record["supervisor"]).send_signal(signal.SIGSTOP)
    until(
        lambda: datetime.now(UTC).timestamp() > record["started"] + 7, "the limit to pass on the wall clock"
    )
    psutil.Process(record["supervisor"]).send_signal(signal.SIGCONT)
    gate.touch()

    world.until("completed")
