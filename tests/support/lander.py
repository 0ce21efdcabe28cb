"""An in-process installation with what tests of the landing queue need."""

from codabot.landing import queue
from codabot.service import landing
from codabot.service.landing import Wish
from codabot.state import queries
from tests.support.scripted import Local, writes

CHECK = "! grep -rn --include='*.txt' BUG . && ! { test -e left.txt && test -e right.txt && echo clash; }"
"""It fails if a text file has the word BUG in it, or if left.txt and right.txt are both there."""


class Lander(Local):
    """`queue_runs` counts the runs of the checks that the landing queue has started."""

    def __init__(self, folder):
        super().__init__(folder)
        self.repo_settings(checks=[CHECK])
        self.queue_runs, self.remote, self.during_queue_check = 0, None, lambda: None
        self.on_job = self._count

    def _count(self, job, tree):
        if job.variables["CODA_TASK_ID"] == "_landing" and not job.sets_up:
            self.queue_runs += 1
            self.during_queue_check()

    def with_remote(self):
        self.remote = self.add_remote()
        return self

    def finished(self, name, files, *options):
        self.agents["work"] = writes(files, commit_message=f"Add {name}")
        return self.approve(self.adopt(*(options or ["--quick"]), name=name))

    def request(self, *tasks, anyway=False):
        service = self.service
        wishes = [Wish(service.repo(), self.get(task)) for task in tasks]
        landing.land(
            service, service.local_actor(), wishes or landing.ready_to_land(service.repos), anyway=anyway
        )

    def run_queue(self):
        """Run the queue, and the tasks that it sends back to Work, until both rest."""
        while True:
            queue.advance(self.service.engine, self.service.repo())
            if not (due := [task for task in self.tasks() if task.due_at]):
                return
            for task in due:
                self.drive(task)

    def land(self, *tasks, anyway=False):
        self.request(*tasks, anyway=anyway)
        self.run_queue()

    def states(self):
        return [task.delivery.landing and task.delivery.landing.state for task in self.tasks()]

    def landing(self, task):
        return self.get(task).delivery.landing

    def on_base(self, *arguments):
        return self.git(*arguments, cwd=self.remote)

    def base_files(self):
        names = self.on_base("ls-tree", "--name-only", "main").split()
        return sorted(name for name in names if name.endswith(".txt"))

    def push_from_elsewhere(self, files):
        clone = self.folder / f"other-{len(list(self.folder.glob('other-*')))}"
        self.git("clone", "-q", str(self.remote), str(clone))
        sha = self.commit(files, "Someone else's commit", clone)
        self.git("push", "-q", cwd=clone)
        return sha

    def reports(self):
        entries = queries.latest_events(self.service.repo().tasks, 100, types=["landing_reported"])
        return [entry.event for entry in entries]
