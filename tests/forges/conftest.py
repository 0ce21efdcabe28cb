from datetime import timedelta

import pytest

from codabot.forges.poller import Poller
from codabot.git.branch import Branch
from codabot.git.repository import Repository
from codabot.loop.task_files import plan_of
from codabot.service import choices
from codabot.service.service import Service
from codabot.tasks import events
from codabot.tasks.basics import CODABOT, Actor, utcnow
from codabot.tasks.records import Change
from tests.forges.fake_github import FakeGitHub
from tests.support.gitea import gitea, gitea_server  # noqa: F401
from tests.support.world import CHECK, FIXED

PERSON = Actor("cli", name="maintainer")


@pytest.fixture
def github(world):
    world.repo_settings(checks=[CHECK], pull_request=True)
    return FakeGitHub(world)


class PolledRepo:
    """The poller, in this process and on a clock of its own. The test plays the loop's part."""

    def __init__(self, world):
        self.world = world
        self.service = Service(Repository.around(world.repo))
        self.repo = self.service.repo()
        self.poller, self.now = Poller(self.service), utcnow()

    @property
    def task(self):
        return self.world.task

    @property
    def request(self):
        return self.task.delivery.pull_request

    def poll(self):
        self.now += timedelta(seconds=10)
        self.poller.poll(self.now)
        return self.request

    def restart(self):
        self.poller.close()
        self.poller = Poller(self.service)

    def click(self, label):
        task = self.task
        (choice,) = [choice for choice in choices.offered(task) if choice.label == label]
        return choices.choose(self.service, PERSON, task.reference, choice.name, task.state_position)

    def finish(self, said="Changed the operator.", base="main", ship=True, **fields):
        tasks, plan = self.repo.tasks, plan_of(f"# The plan\n\n{said}", 1, "Make it add.", [], [])
        fields = {
            "kind": "change",
            "title": "Make add() add",
            "request": "Add",
            "branch": "coda/add",
        } | fields
        task = tasks.create("add", PERSON, lambda _: events.TaskCreated(**fields))
        sha = self.repo.git.tip(base)
        tasks.append(task.id, events.BaseChosen(base_branch=base, base_sha=sha, offline=False), CODABOT)
        tasks.append(task.id, events.PlanCreated(plan=plan, title=task.title), CODABOT)
        tasks.append(task.id, events.PlanApproved(hash=plan.hash), PERSON)
        return self.work({"calc.py": FIXED}, said, ship)

    def work(self, files, said="Mended it.", ship=True):
        task = self.task
        branch = Branch(self.repo.git, task.branch, self.world.folder / "none", False, 10)
        change = Change(said, branch.commit_files(branch.tip or task.base_sha, files, "Work"), 1, 1, 1)
        steps = (events.WorkPrepared(), events.WorkDone(change=change), events.ChecksPassed())
        for event in (*steps, events.TaskCompleted(ship=ship)):
            task = self.repo.tasks.append(task.id, event, CODABOT)
        return task


@pytest.fixture
def polled(world, github, monkeypatch):
    monkeypatch.setenv("HOME", str(world.home))
    polled = PolledRepo(world)
    yield polled
    polled.poller.close()
