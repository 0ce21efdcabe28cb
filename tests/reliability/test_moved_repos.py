"""A repo's state follows its folder, and a copy is another repo."""

import shutil

import pytest

from codabot.demo.slack import GENERAL
from codabot.git.repository import Repository
from codabot.loop.repo import Repo
from codabot.state import identity
from codabot.state.wakeup import WakeupPipe
from codabot.tasks import events
from codabot.tasks.basics import CODABOT
from tests.support import fake_agent
from tests.support.waiting import until
from tests.support.world import CHECK

BLOCKS_ONCE = """
if run == 1:
    pathlib.Path("half.py").write_text("half done")
    result(structured_output={"outcome": "stuck", "summary": "Stuck.", "commit_message": ""})
else:
    done()
"""


def opened(root):
    return Repo(Repository.around(root), WakeupPipe(root / "no-bot"))


def forget_owner(root, state):
    """Leave the repo as a release that recorded no owner did."""
    (root / ".git" / identity.KEY_FILE).unlink()
    (state / identity.OWNER_FILE).unlink()


@pytest.mark.parametrize("marked", [True, False])
def test_the_original_keeps_its_key_wherever_it_goes_and_whoever_is_opened_first(world, marked):
    repo = opened(world.repo)
    repo.tasks.create("add", CODABOT, lambda _: events.TaskCreated("change", "t", "r", "b"))
    repo.database.close()
    if not marked:
        forget_owner(world.repo, repo.folder)
    until(
        lambda: (
            (world.folder / "clock").touch()
            or (world.folder / "clock").stat().st_ctime > repo.tasks.get("add").created_at.timestamp()
        ),
        "the files' clock",
    )
    copy = shutil.copytree(world.repo, world.folder / "copy")
    renamed = world.repo.rename(world.folder / "renamed")
    assert opened(copy).key != repo.key
    assert opened(copy).tasks.select("SELECT id FROM tasks") == []
    assert opened(renamed).key == repo.key

    (far := world.folder / "far" / "away").parent.mkdir()
    assert opened(renamed.rename(far)).key == repo.key
    assert opened(world.make_repo(world.repo.name)).key not in (repo.key, opened(copy).key)
    other_disk = shutil.copytree(far, world.folder / "other-disk")
    shutil.rmtree(far)
    assert opened(other_disk).tasks.select("SELECT id FROM tasks") == [("add",)]


@pytest.mark.thorough
@pytest.mark.parametrize("running", [True, False])
def test_a_blocked_task_its_edits_and_its_buttons_follow_a_rename(world, running):
    runs = fake_agent.install(world, BLOCKS_ONCE)
    world.settings(slack={"channel": GENERAL})
    task, old, state = world.adopt("--quick"), world.repo, world.repo_state()
    world.start()
    world.slack.click(world.card("Approve"), "Approve")
    card, worktree = world.card("Retry"), state / "worktrees" / task.id
    if not running:
        world.stop()
        forget_owner(old, state)
    copy = shutil.copytree(old, world.folder / "copy")
    world.repo, world.repo_state = old.rename(world.folder / "renamed"), lambda repo=None: state
    assert [row["status"] for row in world.json("status", cwd=copy)] == ["review"]
    world.git("switch", "-q", task.branch, cwd=copy)
    if not running:
        world.start()

    assert [row["status"] for row in world.json("status")] == ["blocked"]
    assert len(world.json("runs")) == 1
    assert world.git("branch", "--show-current", cwd=worktree) == task.branch
    world.slack.click(card, "Retry")
    world.card("Completed")
    assert world.git("show", f"{task.branch}:half.py") == "half done"
    assert (len(runs()), old.exists()) == (2, False)


@pytest.mark.thorough
def test_a_bare_clone_with_worktrees_works_as_any_repo(world):
    fake_agent.install(world, "done()")
    world.git("add", ".coda/config.yaml")
    world.git("commit", "-qm", "Add the settings")
    project = world.folder / "project"
    world.git("clone", "-q", "--bare", str(world.repo), str(project / ".git"))
    world.git("worktree", "add", "-q", "main", "main", cwd=project)
    world.git("worktree", "add", "-q", "-b", "feature", "a-feature", cwd=project)
    state = world.repo_state(project)
    world.repo, world.repo_state = project / "main", lambda repo=None: state

    task = world.adopt("--quick")
    world.cli("approve", task.id, cwd=project / "a-feature")
    assert [(check.command, check.verdict) for check in world.task.review.checks] == [(CHECK, "passed")]
    assert (world.git("status", "--porcelain"), (project / ".coda").exists()) == ("", False)
    world.cli("init", "--yes")
    assert {row["subject"]: row["status"] for row in world.json("doctor", cwd=project / "main")}[
        "checks"
    ] == "ok"


@pytest.mark.thorough
def test_a_rename_during_work_repeats_no_run_and_a_service_still_starts_with_the_old_path(world):
    go = world.folder / "go"
    runs = fake_agent.install(world, f"while not os.path.exists({str(go)!r}): time.sleep(0.05)\ndone()")
    task, old, state = world.adopt("--quick"), world.repo, world.repo_state()
    world.start(slack=False)
    world.cli("approve", task.id)
    until(runs, "the agent to start")
    world.repo, world.repo_state = old.rename(world.folder / "renamed"), lambda repo=None: state
    go.touch()
    world.until("completed")
    assert (len(runs()), old.exists()) == (1, False)
    world.stop()
    world.start(f"--repo={old}", slack=False)
    assert "Serving renamed." in world.output
