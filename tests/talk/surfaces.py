"""Slack, the terminal, the page and the API over the same journals, with nothing driving the tasks."""

import struct
import zlib
from dataclasses import replace

from click.testing import CliRunner

from codabot.cli.main import main
from codabot.demo.slack import GENERAL, OWNER, Message
from codabot.loop.verdict import recipe
from codabot.service import bot_status, side_questions
from codabot.service.requests import Request
from codabot.service.view import view_of
from codabot.slack import bot, card, home, trackers
from codabot.slack.api import Api, web_client
from codabot.slack.connection import Connection
from codabot.slack.listeners import Listeners
from codabot.slack.live_messages import LiveMessages
from codabot.tasks.basics import utcnow
from codabot.tasks.issues import Conflict, Issue, Sync
from codabot.tasks.landing import Landing
from codabot.tasks.records import Answer, Artifact, Block, Check, PullRequest, Verification, Wait
from tests.support.waiting import until
from tests.web.stage import PERSON, Stage

PULL_REQUEST = "https://forge.example/shop/pull/7"


def png(colour, width=320, height=160):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0))
    pixels = zlib.compress((b"\0" + bytes(colour) * width) * height)
    return b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", pixels) + chunk(b"IEND", b"")


class Surfaces(Stage):
    def __init__(self, folder, slack):
        super().__init__(folder)
        self.slack = slack
        self.settings(web={"port": 0}, slack={"owner": OWNER})
        bot_status.announce(repos=[self.repo.key])

    def connect(self):
        bot.attach(self.service, self.jobs)
        self.slack.wait_connected()

    def listen(self):
        """Take commands and clicks, but post no cards."""
        api = Api(web_client(self.service.secrets))
        listeners = Listeners(self.service, api, LiveMessages(self.service, api))
        self.jobs.thread(
            "slack", Connection(api, self.service.secrets["SLACK_APP_TOKEN"], listeners.register).keep
        )
        self.slack.wait_connected()

    # Looking

    def cli(self, *arguments, ok=True):
        done = CliRunner().invoke(main, ["--repo", str(self.root), *arguments], color=True)
        assert (done.exit_code == 0) == ok, f"{done.output}\n{done.exception!r}"
        return done.stdout if "--json" in arguments else done.output

    def slash(self, text):
        before = len(self.slack.ephemerals)
        self.slack.slash(text)
        return until(lambda: self.slack.ephemerals[before:], text)[0]

    def drawn(self, task):
        """All that Slack shows of a task, as one message in a channel."""
        view = view_of(self.service, self.repo.tasks.get(task.id))
        blocks = [*card.card(view, utcnow()).blocks, *card.findings(view).blocks]
        for conflict in view.conflicts:
            blocks += trackers.conflict(view.task, conflict.id, conflict.reason).blocks
        with self.slack.lock:
            message = Message(channel=GENERAL, ts=self.slack.new_ts(), blocks=self.slack.with_ids(blocks))
            return self.slack.add(message)

    def home(self):
        return Message(channel="D1", ts="1.0", blocks=home.view(self.service, OWNER, utcnow())["blocks"])

    def replies(self, task, having):
        def found():
            posted = self.repo.tasks.get(task.id).card
            thread = [m for m in self.slack.history() if posted and m.thread_ts == posted.thread]
            return [message for message in thread if having in message.content]

        return until(found, f"{having!r} in the thread")

    def live_card(self, task, having):
        def found():
            posted = self.repo.tasks.get(task.id).card
            return posted and having in self.slack.posted[posted.ts].content and self.slack.posted[posted.ts]

        return until(found, f"{having!r} on the card")

    # Tasks

    def working(self):
        return self.approve(self.plan())

    def waiting(self, kind, question=None):
        return self.record(self.working(), "task_waiting", wait=Wait(kind, "It waits.", None, question))

    def blocked(self):
        task = self.work(self.working())
        return self.record(task, "task_blocked", block=Block("It fails.", skippable=True))

    def brainstormed(self):
        task = self.draft(kind="brainstorm")
        return self.record(task, "answer_given", answer=Answer(f"Idea {task.id}", "idea.md", "Use plus"))

    def verification(self, task, **more):
        return Verification(self.git("rev-parse", task.branch), recipe(self.repo.settings), **more)

    def completed(self, check="passed", findings=(), artifacts=None, task=None, **more):
        task = task or self.work(self.working(), {"calc.py": "fixed\n"})
        results = {"checks": [Check("pytest -q", check)], "verification": self.verification(task, **more)}
        return self.record(task, "task_completed", findings=list(findings), artifacts=artifacts, **results)

    def with_landing(self, kind, state, task=None, **fields):
        task = task or self.completed()
        landing = Landing(state, utcnow(), task.change.head, task.change.head, **fields)
        return self.record(task, kind, landing=landing)

    def queued(self, task=None):
        return self.with_landing("landing_requested", "queued", task)

    def refused(self):
        return self.with_landing("landing_refused", "refused", self.queued(), reason="`make` fails with it.")

    def side_question(self):
        asked = side_questions.ask(self.service, PERSON, self.repo, self.plan(), Request("Why not sum()?"))
        return self.record(self.record(asked, "task_cancelled"), "task_released")

    def landed(self):
        task = self.working()
        task = self.queued(self.completed(task=self.work(task, {f"{task.id}.py": "new\n"})))
        self.git("merge", "-q", "--ff-only", task.branch)
        return self.with_landing("task_landed", "landed", task, landed_as=task.change.head)

    def in_trouble(self):
        request = PullRequest(PULL_REQUEST, "abc", 7)
        request = replace(request, trouble="It conflicts with main.", causes=["conflict:abc"])
        return self.record(self.completed(), "pull_request_changed", pull_request=request)

    def in_conflict(self):
        sync = Sync(conflicts={"title": Conflict(5, "Ours", "Theirs")})
        issue = Issue("jira", "1", "ENG-1", "https://jira.example/ENG-1")
        return self.record(self.working(), "issue_conflict", sync=sync, issue=issue, conflict=5, text="Both.")

    def with_artifacts(self, task=None):
        task = task or self.work(self.working(), {"calc.py": "fixed\n"})
        files = {
            "1.png": png((40, 120, 220)),
            "1-base.png": png((200, 80, 60)),
            "2.svg": b"<svg onload=x()/>",
        }
        self.repo.artifacts_of(task.id).mkdir(parents=True)
        for name, data in files.items():
            (self.repo.artifacts_of(task.id) / name).write_bytes(data)
        saved = [
            Artifact("home.png", "check", "1.png", 9, "1-base.png"),
            Artifact("a.svg", "work", "2.svg", 9),
        ]
        return self.completed(artifacts=saved, task=task, proof="red_green")
