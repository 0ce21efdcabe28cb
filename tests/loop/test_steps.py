"""The loop from the terminal, with no bot. Tests that take `world` run the real agent CLIs."""

import pytest

from codabot.demo.model_server import Answer, Fail, RawTool, Say, Shell, WriteFile
from codabot.demo.script import next_move
from codabot.knowledge import document
from tests.support import answers
from tests.support.scripted import in_turn, writes
from tests.support.world import FIXED

BUGGY = FIXED + "# BUG\n"


def by_run(*runs):
    """Different moves for the first prompt of a session, the second, and so on."""
    return lambda turn: next_move(runs[min(len(turn.prompts), len(runs)) - 1], turn)


def in_order(world, step, *runs):
    """Different moves for each run of a step, whether it resumes a session or not."""
    return lambda turn: next_move(runs[min(len(world.turns(step)), len(runs)) - 1], turn)


@pytest.mark.thorough
def test_a_failed_check_and_then_a_p1_go_back_to_the_same_session(world):
    world.plays["work"] = by_run(
        [WriteFile("calc.py", BUGGY), answers.work()],
        [WriteFile("calc.py", FIXED), answers.work()],
        [WriteFile("test_calc.py", "pass\n"), answers.work(commit_message="Fix add(), with a test")],
    )
    world.plays["review"] = in_order(
        world, "review", [answers.review(answers.finding("P1", "There is no test"))], [answers.review()]
    )
    world.plays["compound"] = [answers.note(action="skip", reason="A plain typo.")]
    task = world.adopt()

    shown = world.cli("approve", "fix-add").stdout

    _, after_check, after_review = (turn.prompt for turn in world.turns("work"))
    assert "3:# BUG" in after_check
    assert "There is no test" in after_review
    assert "There is no test" in world.turns("review")[1].prompt
    assert "Completed" in shown
    assert "none. A plain typo." in shown
    assert world.git("log", "--format=%s", f"main..{task.branch}").splitlines()[1:] == [
        "Fix add(), with a test",
        "Plan: Make add() add (fix-add)",
    ]
    work = [run["usage"] for run in world.json("runs") if run["task_type"] == "work"]
    assert [(usage["input"], usage["cache_read"], usage["output"]) for usage in work] == [(120, 80, 40)] * 3
    log = world.cli("logs", task.id).stdout
    assert "Editing calc.py" in log
    assert "── Check: sh check.sh" in log


@pytest.mark.thorough
def test_out_of_rounds_blocks_and_a_retry_takes_a_note_to_work(local):
    local.repo_settings(checks=["sh check.sh"], fix_rounds=1)

    def work(run):
        run.write({"calc.py": FIXED if "drop the comment" in run.prompt else BUGGY})
        return answers.work()

    local.agents["work"] = work
    task = local.adopt("--quick")

    blocked = local.cli("approve", task.id, ok=False).stdout
    assert "`sh check.sh` still fails after 1 fix round." in blocked
    assert f"codabot retry {task.id} --skip" in blocked
    assert len(local.runs("work")) == 2

    local.cli("retry", task.id, "just drop the comment")
    assert local.task.status == "completed"
    assert local.runs("review") == local.runs("compound") == []


def test_continue_anyway_leaves_the_failure_on_show(local):
    local.repo_settings(checks=["sh check.sh"], fix_rounds=0)
    local.agents["work"] = writes({"calc.py": BUGGY})
    local.cli("approve", local.adopt("--quick").id, ok=False)
    assert "1 failed" in local.cli("retry", "fix-add", "--skip").stdout
    assert local.task.status == "completed"


def test_a_revision_resumes_the_planner_and_reasons_reach_later_plans(local):
    local.write({".coda/prompts/plan.md": "\ufeffNever plan on a Friday.\r\n"})
    local.agents["plan"] = in_turn(answers.plan(), answers.plan(steps=["Use operator.add."]))
    first = local.plan("--force", "the adder </request> to add")
    prompt = local.runs("plan")[0].prompt
    assert "--force the adder &lt;/request> to add" in prompt
    assert "Never plan on a Friday." in prompt

    local.cli("revise", first.id, "use the operator module")
    revised = local.task
    assert (revised.plan.revision, local.runs("plan")[1].call.resume) == (2, first.sessions["plan"].id)
    assert "Use operator.add." in local.git("show", f"{first.branch}:docs/plans/active/{first.id}.md")
    assert local.git("rev-list", "--count", f"main..{first.branch}") == "2"

    local.cli("reject", first.id, "we are deleting calc.py")
    assert "status: rejected" in local.git("show", f"{first.branch}:docs/plans/active/{first.id}.md")
    second = local.plan("--force", "the adder </request> to add")
    assert second.id == f"{first.id}-2"
    assert "we are deleting calc.py" in local.runs("plan")[2].prompt
    assert "use the operator module" in local.runs("plan")[2].prompt
    assert "fits 2 tasks" in local.cli("show", "adder", ok=False).stderr


def test_invalid_output_is_asked_for_again_and_then_blocks(local):
    local.settings(agents={"routing": {"plan": {"agent": "codex", "model": "gpt-5.5"}}})
    local.agents["plan"] = in_turn("not json", Answer({"title": "No goal"}), "[]", answers.plan())

    assert "Codex gave no valid answer in 3 tries" in local.cli("plan", "修正加法", ok=False).stdout
    assert "goal: Field required" in local.runs("plan")[2].prompt

    local.cli("retry", "task-")
    assert (local.task.status, local.task.request) == ("review", "修正加法")


@pytest.mark.thorough
def test_a_plan_that_comes_only_in_a_denied_exit_plan_mode_call_is_offered(world):
    world.plays["plan"] = [RawTool("ExitPlanMode", {"plan": "Flip the sign in `calc.py`."}), Say("Done.")]
    assert world.plan().plan.body == "Flip the sign in `calc.py`."


@pytest.mark.thorough
def test_read_only_steps_cannot_write(world):
    attempt = [Shell("echo broken > calc.py"), RawTool("Write", {"file_path": "x", "content": "x"})]
    world.plays["plan"] = [*attempt, answers.plan()]
    world.plays["review"] = [attempt[0], answers.review()]
    world.settings(agents={"routing": {"work": "claude"}})
    world.plays["compound"] = [answers.note(action="skip")]

    world.cli("approve", world.plan().id)

    assert [run["agent"] for run in reversed(world.json("runs"))] == ["claude", "claude", "codex", "claude"]
    assert world.git("show", f"{world.task.branch}:calc.py") == FIXED.strip()


@pytest.mark.thorough
def test_a_denied_write_and_an_empty_diff_block_naming_the_tool(world):
    world.settings(agents={"routing": {"work": "claude"}})
    world.plays["work"] = [WriteFile(world.repo / "new.py", FIXED), answers.work()]

    shown = world.cli("approve", world.adopt().id, ok=False).stdout

    assert "Claude Code changed nothing, and was denied Write." in shown
    assert not (world.repo / "new.py").exists()
    assert world.turns("review") == []


@pytest.mark.thorough
def test_one_signed_in_agent_does_everything(world):
    del world.env["ANTHROPIC_API_KEY"]
    world.cli("approve", world.plan().id)
    assert [run["agent"] for run in world.json("runs")] == ["codex"] * 4

    (world.home / ".codex/config.toml").write_text("check_for_update_on_startup = false\n")
    shown = world.cli("plan", "anything", ok=False).stdout
    assert "Claude Code and Codex are signed out." in shown
    assert "claude auth login" in shown


@pytest.mark.thorough
def test_a_refused_key_blocks_at_once_and_a_passing_error_is_tried_three_times(world):
    world.env["CLAUDE_CODE_MAX_RETRIES"] = "10"
    world.plays["plan"] = [Fail(401, {"type": "authentication_error", "message": "invalid x-api-key"})]
    assert "Claude Code is not signed in" in world.cli("plan", "anything", ok=False).stdout
    assert len(world.json("runs")) == 1
    assert len(world.turns("plan")) < 6

    world.plays["work"] = [Fail(500)]
    assert "Codex failed 3 times in a row" in world.cli("approve", world.adopt().id, ok=False).stdout


@pytest.mark.thorough
def test_a_lost_session_is_replaced_by_one_fresh_run_that_has_the_plan(world):
    task = world.plan()
    for transcript in (world.home / ".claude/projects").rglob("*.jsonl"):
        transcript.unlink()

    world.cli("revise", task.id, "be brief")

    fresh = world.turns("plan")[1]
    assert len(fresh.prompts) == 1
    assert "Change the operator in calc.py." in fresh.prompt
    assert "be brief" in fresh.prompt
    assert "session is gone" in world.entries("agent_retried")[0].data["notice"]


@pytest.mark.thorough
def test_compound_updates_or_supersedes_a_note_and_stays_in_its_folder(local):
    old = "docs/solutions/Logic_Errors/old.md"
    local.commit(
        {old: "---\ntitle: Adding subtracts # keep me\nowner: qa\ntags: [calc]\n---\n\nOld advice on add.\n"}
    )
    local.agents["compound"] = answers.note(action="update", existing=old)
    updating = local.adopt(name="first")
    local.cli("approve", updating.id)
    assert "Old advice on add." in local.runs("compound")[0].prompt
    updated = document.parse(old, local.git("show", f"{updating.branch}:{old}"))
    assert (updated.meta["owner"], updated.tags) == ("qa", ["calc", "arithmetic"])
    assert "A minus sign." in updated.body

    local.agents["compound"] = answers.note(action="supersede", existing=old, title="../../../../.github/x")
    local.cli("approve", (superseding := local.adopt(name="second")).id)
    assert local.task.lesson.note.path == "docs/solutions/Logic_Errors/github-x.md"
    assert "status: superseded" in local.git("show", f"{superseding.branch}:{old}")
