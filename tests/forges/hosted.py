"""An in-process installation whose repo is on a forge, with the poller on a clock of its own."""

from datetime import timedelta

from codabot.forges.poller import Poller
from codabot.service.view import view_of
from codabot.tasks.basics import utcnow
from tests.support.lander import CHECK
from tests.support.stacker import Stacker
from tests.support.waiting import until


class Hosted(Stacker):
    """`forge` is the stand-in for GitHub, or the real Gitea."""

    def __init__(self, folder, serve):
        super().__init__(folder)
        self.forge = serve(self)
        self.remote = self.forge.bare
        self.configure()
        self._poller, self._ahead = None, timedelta()
        self.callback(self.restart)

    def configure(self, **values):
        self.repo_settings(**{"checks": [CHECK], "pull_request": True, "proof": False} | values)

    def restart(self):
        if self._poller:
            self._poller.close()
        self._poller = None
        super().restart()

    def poll(self):
        """One look at each pull request, and nothing else."""
        self._poller = self._poller or Poller(self.service)
        self._ahead += timedelta(seconds=5)
        self._poller.poll(utcnow() + self._ahead)

    def rest(self):
        """Do as the bot would, until no journal grows."""
        for _ in range(50):
            head = self.service.repo().tasks.head
            self.run_queue()
            self.poll()
            if self.service.repo().tasks.head == head:
                return
        raise AssertionError(f"It never came to rest: {self.entries()[-6:]}")

    def shipped(self, name, *after, **details):
        task = self.done(name, *after, **details)
        self.rest()
        return self.get(task)

    def number(self, task):
        return self.get(task).delivery.pull_request.number

    def reach(self, task, state, words=""):
        """Go on until its landing is in this state, for this reason. Gitea takes a moment over a push."""

        def reached():
            self.rest()
            landing = self.landing(task)
            return landing if landing and landing.state == state and words in landing.reason else None

        return until(reached, lambda: f"{state}, {words!r}: {self.landing(task)}")

    def view(self, task):
        return view_of(self.service, self.get(task))

    def merges(self):
        """The requests to merge that reached the forge."""
        return [request for request, _ in self.forge.calls if request.path.endswith("/merge")]
