"""What a task's change, log and timeline say, whatever has become of it."""

import html

import pytest

from codabot.service import log, timeline
from codabot.tasks.records import Check, Finding, Progress, PullRequest, Question, Wait
from tests.support import answers
from tests.support.scripted import writes
from tests.support.world import FIXED
from tests.transcripts import samples
from tests.web.stage import PERSON


def prune(local):
    local.git("reflog", "expire", "--expire=now", "--all")
    (local.repo / ".git" / "ORIG_HEAD").unlink(missing_ok=True)
    local.git("gc", "-q", "--prune=now")


def test_a_task_cancelled_in_work_shows_what_is_on_its_branch(local):
    def work(run):
        run.write({"calc.py": FIXED})
        local.act().cancel()
        return answers.work()

    local.agents["work"] = work
    task = local.plan()
    assert "changed nothing yet" in local.cli("show", task.id, "--diff", ok=False).stderr
    assert local.approve().status == "cancelled"
    patch = local.cli("show", task.id, "--diff").stdout
    assert "+    return a + b" in patch
    assert "docs/plans" not in patch


@pytest.mark.thorough
@pytest.mark.parametrize("method", ["squash", "rebase"])
def test_a_merged_change_is_read_from_the_base_once_its_branch_is_pruned(local, method):
    local.agents["work"] = writes({"calc.py": FIXED}, {"later.py": "later\n"})
    local.plan()
    task = local.drive(local.act(local.approve()).follow_up("More."))
    local.git("commit", "--allow-empty", "-qm", "Before")
    if method == "squash":
        local.git("merge", "-q", "--squash", task.branch)
        local.git("commit", "-qm", "Squashed")
    else:
        local.git("cherry-pick", f"{task.base_sha}..{task.branch}")
    local.commit({"other.py": "other\n"})
    assert "Removed the merged branch" in local.cli("clean").stdout
    prune(local)
    assert local.service.repo().git.resolve(f"{task.change.head}^{{commit}}") is None
    patch = local.cli("show", task.id, "--diff").stdout
    assert [name for name in ("calc.py", "later.py", "other.py", "docs/") if name in patch] == [
        "calc.py",
        "later.py",
    ]


@pytest.mark.thorough
def test_a_change_that_is_gone_says_so(local):
    local.plan()
    task = local.approve()
    local.git("branch", "-D", task.branch)
    for ref in local.git("for-each-ref", "--format=%(refname)", "refs/coda").split():
        local.git("update-ref", "-d", ref)
    prune(local)
    assert "no longer in this repo" in local.cli("show", task.id, "--diff", ok=False).stderr


def test_the_log_says_which_run_was_on_the_base(local):
    local.repo_settings(checks=["test ! -e broken"], fix_rounds=0)
    local.agents["work"] = writes({"broken": "x"})
    local.plan()
    headings = [
        line for line in local.cli("logs", local.approve().id).stdout.split("\n") if "── Check" in line
    ]
    assert headings == [
        "── Check: test ! -e broken",
        "── Check, second try: test ! -e broken",
        "── Check on the base, without the change: test ! -e broken",
    ]


def test_a_long_output_of_an_agents_command_keeps_its_start_and_end(stage):
    task = stage.start_run(stage.draft(), "codex")
    printed = "".join(f"line {n}\n" for n in range(1000)) + "xoxb-1234567890-secret"
    item = {"type": "command_execution", "aggregated_output": printed, "exit_code": 1}
    samples.write(stage.repo.run_folder(task.run.id) / "stdout", [{"type": "item.completed", "item": item}])
    lines = [line.text for line in log.read(stage.repo, task, "").lines if line.kind == "output"]
    assert (lines[0], lines[-3:]) == ("line 0", ["line 999", "[redacted]", "Exit code 1"])
    assert "802 lines left out" in lines[log.FIRST_LINES]


def test_the_timeline_says_what_each_decision_was_about(stage):
    def decide(choice, argument=""):
        seen = stage.repo.tasks.get(task.id).state_position
        body = {"choice": choice, "seen": seen, "argument": argument}
        stage.http.post(f"/api/tasks/{task.id}/decisions", json=body).raise_for_status()

    task = stage.approve(stage.plan())
    for question, choice, words in (
        (Question("Which unit?"), "answer", "Cents"),
        (Question("", [], "Bash", "rm -r build"), "allow_once", ""),
    ):
        stage.record(task, "task_waiting", wait=Wait("question", "", None, question))
        decide(choice, words)
    findings = [Finding("1", "P2", "No jitter", "Add some."), Finding("2", "P3", "A typo", "")]
    task = stage.finish(stage.work(task, {"calc.py": FIXED}), [Check("pytest", "passed")], findings)
    stage.record(
        task, "pull_request_changed", pull_request=PullRequest("", "", trouble="CI failed.", causes=["ci"])
    )
    decide("dismiss_trouble")
    decide("dismiss", "2")
    decide("fix", "1")
    assert [remark for stage_ in timeline.stages(stage.repo, task) for remark in stage_.remarks] == [
        "Approved by maintainer",
        "The agent asked: Which unit?",
        "Answered by maintainer: Cents",
        "The agent asked to use Bash: rm -r build",
        "Answered by maintainer: Allow once",
        "Trouble dismissed by maintainer, for “CI failed.”",
        "Finding dismissed by maintainer, for P3 “A typo”",
        "Fix requested by maintainer, for P2 “No jitter”",
    ]


def test_only_a_running_agent_is_said_to_be_reading(stage):
    def page():
        return html.unescape(stage.http.get(stage.page(task)).text)

    task = stage.draft()
    stage.repo.report(task.id, Progress("2 ahead of it", queued=True))
    assert [text in page() for text in ("No agent has started", "2 ahead of it", "is reading")] == [
        True,
        True,
        False,
    ]
    stage.repo.report(task.id, Progress())
    task = stage.start_run(task)
    stage.service.paused = True
    assert "The agent is reading the repo" in page()
    assert "running tasks go on" in page()
    stage.record(task, "task_waiting", PERSON, wait=Wait("question", "", None, Question("Which?")))
    assert "is reading" not in page()
