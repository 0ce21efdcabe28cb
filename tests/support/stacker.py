"""An in-process installation whose agents act by the name of the task, for tasks that build on others."""

import re

from codabot.landing import queue
from codabot.loop.stacks import follower
from codabot.service import requests
from tests.support import answers
from tests.support.lander import Lander


def part(name, *after, files=None):
    return {
        "title": f"Add {name}",
        "goal": f"Write {name}.",
        "steps": [f"Write {name}.txt."],
        "files": [{"path": path, "change": "new"} for path in files or [f"{name}.txt"]],
        "verification": ["Run the check."],
        "after": list(after),
    }


DIAMOND = [part("root"), part("left1", 1), part("right1", 1), part("top", 2, 3)]


class Stacker(Lander):
    """A task named `x` plans and writes `x.txt`.

    `plans[name]` replaces fields of its plan. `work[name]` is the files that its Work writes, or a function.
    `seen[name]` lists the text files that its latest Work found.
    """

    def __init__(self, folder):
        super().__init__(folder)
        self.plans, self.work, self.seen = {}, {}, {}
        self.agents |= {"plan": self._plan, "work": self._work}

    def _plan(self, run):
        name = re.search(r"<request>\n(\w+)", run.prompt)[1] if "<request>" in run.prompt else self._last
        self._last = name
        fields = {"title": f"Add {name}", "files": [{"path": f"{name}.txt", "change": "new"}]}
        plan = self.plans.get(name, {})
        return answers.plan(**fields | (plan(run) if callable(plan) else plan))

    def _work(self, run):
        name = self.service.repo().tasks.get(run.tree.name).title.removeprefix("Add ")
        self.seen[name] = sorted(path.name for path in run.tree.glob("*.txt"))
        work = self.work.get(name, {f"{name}.txt": f"{name}\n"})
        answer = work(run) if callable(work) else run.write(work)
        return answer or answers.work(commit_message=f"Add {name}")

    def ask(self, name, *after, quick=True, **details):
        """Ask for a task, and plan it."""
        service, request = self.service, requests.Request(name, quick=quick, after=after, **details)
        return self.drive(requests.submit(service, service.local_actor(), service.repo(), request))

    def done(self, name, *after, **details):
        """Ask for a task, approve it, and run everything."""
        task = self.ask(name, *after, **details)
        self.act(task).approve()
        self.run_queue()
        return self.get(task)

    def run_queue(self, dice=None):
        """Run all that is due, one thing at a time, until nothing is. With `dice`, in a random order."""
        for _ in range(200):
            repo = self.service.repo()
            follower.settle(repo)
            due = [task for task in self.tasks() if task.due_at]
            if due and (dice is None or dice.random() < 0.7):
                self.drive(dice.choice(due) if dice else due[0])
                continue
            head = repo.tasks.head
            queue.advance(self.service.engine, repo)
            if repo.tasks.head == head and not due:
                return
        raise AssertionError("It never came to rest.")

    def named(self, name):
        return next(task for task in self.tasks() if task.title == f"Add {name}")

    def row(self, task):
        return self.json("status", task.id)[0]

    def files_of(self, task):
        names = self.git("ls-tree", "--name-only", task.branch).split()
        return [name for name in names if name.endswith(".txt")]

    def own_files(self, task):
        """The files in the diff that people are shown."""
        return re.findall(
            r"^diff --git a/(\S+\.txt)", self.cli("show", task.id, "--diff").stdout, re.MULTILINE
        )
