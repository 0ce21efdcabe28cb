"""The Slack side, through Bolt, over an installation whose agents are functions. A test drives the tasks."""

import os
from unittest import mock

from codabot.runtime.jobs import Jobs
from codabot.service import bot_status
from codabot.slack import bot
from tests.support.scripted import Local
from tests.support.waiting import until


class Chat(Local):
    def __init__(self, folder):
        super().__init__(folder)
        self.enter_context(mock.patch.dict(os.environ, self.slack.environment))
        self.enter_context(bot_status.as_the_bot())
        self._jobs = Jobs()
        self.service.wakeup.listen()
        self._jobs.thread("doorbell", self._pass_on_rings)
        self._jobs.start()
        self.callback(self._stop)
        bot.attach(self.service, self._jobs)
        self.slack.wait_connected()

    def heard(self, said):
        """Wait until the bot has dealt with a message."""
        taken = lambda: any(reaction.ts == said.message.ts for reaction in self.slack.reactions)  # noqa: E731
        until(taken, lambda: f"{said.message.text}: {[m.content for m in self.slack.ephemerals]}")
        return said.message

    def mention(self, text, **where):
        return self.heard(self.slack.mention(text, **where))

    def answer_to(self, act):
        before = len(self.slack.ephemerals)
        act()
        return until(lambda: self.slack.ephemerals[before:], "an answer")[0]

    def planned(self):
        """The card of a task that was asked for in a channel, and waits for approval."""
        self.mention("make add() add")
        self.drive()
        return self.card("Approve")

    def finished(self):
        self.planned()
        self.approve()
        return self.card("Ready to land")

    def _pass_on_rings(self, stop):
        while self.service.wakeup.wait(300) and not stop.is_set():
            self._jobs.changed()

    def _stop(self):
        self._jobs.stopping.set()
        self.service.wakeup.ring()
        self._jobs.stop()
