"""Questions, steering, cancel, budgets and large output, with an agent that does as the test says."""

import signal

import pytest

from tests.support import fake_agent
from tests.support.temporal import Fleet
from tests.support.waiting import until

pytestmark = pytest.mark.thorough

ASKS_THEN_WAITS = """
if run == 1:
    folder = pathlib.Path(os.environ["CODA_RUN"])
    pathlib.Path("first.txt").write_text("kept")
    say("Thinking")
    (folder / "question.json").write_text(json.dumps({"text": "Floats too?", "options": []}))
    (folder / "stop").touch()
elif run == 2:
    say(f"Reading {os.getcwd()}/calc.py")
elif run == 3:
    emit(type="assistant", message={"id": "m", "content": [], "usage": {"input_tokens": 5000}})
else:
    pathlib.Path("last.txt").write_text("kept")
    say("Nearly there")
time.sleep(200)
"""


def activity(world):
    path = world.repo_state() / "runs" / world.task.id / "progress.json"
    return path.read_text() if path.exists() else ""


def test_a_question_steering_a_budget_and_cancel_each_stop_the_agent_and_keep_its_edits(world, fleet):
    runs = fake_agent.install(world, ASKS_THEN_WAITS)
    world.settings(budgets={"task": {"tokens": 1000}})
    (worker,) = fleet.start("ash", arguments=["--agent", "Claude"])
    task = world.adopt("--quick")
    world.start(slack=False)
    world.cli("approve", task.id)

    assert world.until(lambda task: task.wait).wait.question.text == "Floats too?"
    assert not worker.processes()
    world.cli("answer", task.id, "Integers only")
    until(lambda: '"Reading calc.py"' in activity(world), lambda: activity(world))
    assert "Integers only" in runs()[1]["prompt"]

    world.cli("tell", task.id, "Keep it short")
    assert world.until(lambda task: task.wait).wait.kind == "budget"
    assert "Keep it short" in runs()[2]["prompt"]
    assert world.task.usage.input == 5000

    world.cli("retry", task.id)
    until(lambda: "Nearly there" in activity(world))
    world.cli("cancel", task.id)
    world.until(lambda task: task.status == "cancelled" and task.step is None)
    assert not worker.processes()
    assert [world.git("show", f"{task.branch}:{name}.txt") for name in ("first", "last")] == ["kept", "kept"]
    assert fleet.refs() == ["refs/heads/main"]


def test_a_step_is_given_up_after_three_workers_and_no_late_result_counts(world, temporal):
    fleet = Fleet(world, temporal, lost_after="3s")
    runs = fake_agent.install(
        world,
        """
        done()
        time.sleep(1.2)
        worker = json.loads((pathlib.Path(os.environ["CODA_RUN"]) / "command.json").read_text())["owner"]
        os.kill(worker, signal.SIGSTOP if run == 1 else signal.SIGKILL)
        time.sleep(200 * (run > 1))
        """,
    )
    workers = {w.name: w for w in fleet.start("ash", "elm", "oak", arguments=["--agent", "claude"])}
    task = world.adopt("--quick")

    shown = world.cli("approve", task.id, ok=False).stdout

    assert "Claude Code lost its worker 3 times in a row." in shown
    assert sorted(run["env"]["WORKER"] for run in runs()) == ["ash", "elm", "oak"]
    until(lambda: not world.processes(), "the agents to end")
    frozen = workers[runs()[0]["env"]["WORKER"]]
    frozen.process.send_signal(signal.SIGCONT)
    until(lambda: "was given up on" in frozen.output, lambda: frozen.output)
    assert "a - b" in (world.repo_state() / "worktrees" / task.id / "calc.py").read_text()
    assert fleet.refs() == ["refs/heads/main"]


def test_large_output_and_a_large_session_travel_through_the_bucket_and_leave_it(world, fleet, s3):
    world.env |= s3.environment
    world.settings(s3={"bucket": s3.settings.bucket, "endpoint": s3.settings.endpoint})
    world.repo_settings()
    fake_agent.install(
        world,
        """
        session = pathlib.Path.home() / ".claude/projects/any/fake-session.jsonl"
        session.parent.mkdir(parents=True)
        session.write_text(os.urandom(3 << 20).hex())
        for number in range(6):
            say(f"{number} {os.urandom(1 << 20).hex()}")
            time.sleep(0.2)
        done()
        """,
    )
    (worker,) = fleet.start("ash", arguments=["--agent", "claude"])

    world.cli("approve", world.adopt("--quick").id)

    (stdout,) = (world.repo_state() / "runs").glob("*/*-work/stdout")
    assert [len(line) >> 21 for line in stdout.read_bytes().splitlines()] == [0, 1, 1, 1, 1, 1, 1, 0]
    (ours,) = world.home.glob(".claude/projects/*/fake-session.jsonl")
    assert ours.read_text() == (worker.home / ".claude/projects/any/fake-session.jsonl").read_text()
    assert [key for key in s3.keys() if key.startswith("coda/workers/")] == []  # noqa: SIM118
