"""The real server over real journals, with nothing driving the tasks: a test moves them by hand."""

import json
import subprocess
from contextlib import ExitStack
from dataclasses import replace
from datetime import timedelta
from itertools import count
from pathlib import Path
from unittest import mock

import httpx

from codabot.agents.agent import AgentRequest
from codabot.config import paths
from codabot.git.repository import Repository
from codabot.loop.driver import drive
from codabot.loop.host import Job
from codabot.loop.task_files import plan_of
from codabot.loop.verdict import recipe
from codabot.runner import process
from codabot.runtime.jobs import Jobs
from codabot.service import bot_status
from codabot.service.service import Service
from codabot.state.disk import write_whole
from codabot.tasks import events
from codabot.tasks.basics import CODABOT, Actor, Usage, utcnow
from codabot.tasks.records import Change, Check, NoteOutcome, NoteRef, Part, Run, Verification
from codabot.tasks.workflows import Step
from codabot.transcripts.api import Transcripts
from codabot.web import server, tokens
from tests.transcripts import samples

PERSON = Actor("ui", name="maintainer")
SOME = Usage(1000, 200, 0, 4000, 0.25)


class Stage(ExitStack):
    """While `now` is set, journal entries are stamped with it, and steps move it on."""

    def __init__(self, folder: Path, files=None, port=0):
        super().__init__()
        self.now = None
        self.enter_context(mock.patch("codabot.state.tasks.utcnow", lambda: self.now or utcnow()))
        self.root = self.make_repo(
            folder / "shop", files or {"calc.py": "def add(a, b):\n    return a - b\n"}
        )
        self.settings(web={"port": port})
        self.service = Service(Repository.around(self.root), listed=True)
        self.repo = self.service.repos[0]
        self.repo.index.refresh()
        self._numbers = count(1)
        self.enter_context(bot_status.as_the_bot())
        bot_status.announce(url=None, troubles={})
        self.jobs = Jobs()
        self.service.wakeup.listen()
        self.jobs.thread("doorbell", self._pass_on_rings)
        self.jobs.start()
        self.callback(self._stop)
        server.attach(self.service, self.jobs)
        self.url = bot_status.running().url or ""
        self.http = self.enter_context(self.client(Authorization=f"Bearer {tokens.token()}"))

    def client(self, **headers):
        return httpx.Client(base_url=self.url, headers=headers, trust_env=False, timeout=60, verify=False)

    def settings(self, **values):
        write_whole(paths.user_settings_file(), json.dumps(values).encode())

    def _pass_on_rings(self, stop):
        while self.service.wakeup.wait(300) and not stop.is_set():
            self.jobs.changed()

    def _stop(self):
        self.jobs.stopping.set()
        self.service.wakeup.ring()
        self.jobs.stop()

    # Files

    def git(self, *arguments, cwd=None):
        identity = ["-c", "user.name=maintainer", "-c", "user.email=maintainer@example.com"]
        argv = ["git", *identity, *arguments]
        return subprocess.check_output(argv, cwd=cwd or self.root, text=True).strip()

    def make_repo(self, root, files):
        root.mkdir()
        self.git("init", "-qb", "main", cwd=root)
        self.git("config", "user.name", "maintainer", cwd=root)
        self.commit(files, root)
        return root

    def commit(self, files, root=None):
        """A file whose text is None is deleted."""
        for name, text in files.items():
            path = (root or self.root) / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if text is None:
                path.unlink()
            else:
                path.write_bytes(text if isinstance(text, bytes) else text.encode())
        self.git("add", "--", *files, cwd=root)
        self.git("commit", "-qm", "Change things", cwd=root)
        return self.git("rev-parse", "HEAD", cwd=root)

    def archive(self, *sessions):
        """Import Claude Code sessions, each given as its lines."""
        files = [samples.write(samples.claude_file(lines[0]["sessionId"]), lines) for lines in sessions]
        with Transcripts().recorder() as recorder:
            recorder.take(files)

    # Tasks

    def page(self, task, tab=""):
        return f"/ui/tasks/{task.reference}{tab and '/'}{tab}"

    def record(self, task, kind, by=CODABOT, after=0, **data):
        self.now = self.now and self.now + timedelta(seconds=after)
        return self.repo.tasks.append(task.id, events.EVENTS[kind](**data), by)

    def draft(self, title="Make add() add", request=None, name="task", kind="change"):
        fields = {"kind": kind, "title": title, "request": request or title}
        day = (self.now or utcnow()).date()
        return self.repo.tasks.create(
            f"{day}-{name}", PERSON, lambda id: events.TaskCreated(**fields, branch=f"coda/{id}")
        )

    def start_run(self, task, agent="claude", said=()):
        task = self.repo.tasks.get(task.id)
        run_id = f"{task.id}.{next(self._numbers):03}-{task.step}-1"
        Job(60, AgentRequest(agent, {}, True)).write(self.repo.run_folder(run_id))
        run = Run(run_id, Step(task.step), agent, self.now or utcnow(), "", "")
        task = self.record(task, "agent_started", run=run)
        self.say(task, *said)
        return task

    def say(self, task, *texts):
        """What the task's present run prints."""
        events = {
            "claude": lambda text: {
                "type": "assistant",
                "message": {"content": [{"type": "text", "text": text}]},
            },
            "codex": lambda text: {"type": "item.completed", "item": {"type": "agent_message", "text": text}},
        }
        samples.write(self.repo.run_folder(task.run.id) / "stdout", map(events[task.run.agent], texts), "ab")

    def run(self, task, agent="claude", said=(), usage=SOME, seconds=60):
        task = self.start_run(task, agent, said)
        process.write_exit(self.repo.run_folder(task.run.id), process.Exit(0, "exited"))
        ended = {"status": "completed", "exit_code": 0, "ended": "exited", "session": None, "heard": True}
        details = {"run_id": task.run.id, "agent": agent, "usage": usage, "seconds": seconds, **ended}
        return self.record(task, "agent_finished", after=seconds, **details)

    def shell(self, task, command, output, code=0):
        """A check's run. With a code of None, it is still going."""
        folder = self.repo.runs_of(task.id) / f"{next(self._numbers):03}-check-1"
        Job(60, shell=command).write(folder)
        (folder / "stdout").write_bytes(output)
        if code is not None:
            process.write_exit(folder, process.Exit(code, "exited"))
        return folder

    def plan(self, task=None, body="# Plan\n\nUse plus.", summary="Use plus.", notes=(), **run):
        task = self.run(task or self.draft(), **run)
        revision = task.plan.revision + 1 if task.plan else 1
        cited = [NoteRef(path, self.repo.index.read(path).title) for path in notes]
        return self.record(
            task, "plan_created", plan=plan_of(body, revision, summary, [], cited), title=task.title
        )

    def plan_in_parts(self, task):
        """Four parts: the second and third need the first, and the last needs both."""
        parts = [
            Part("Store gift cards", "A table of cards, each with its balance.", "# One", [], []),
            Part("Sell gift cards", "A product that mails a code once it is paid.", "# Two", [], [1]),
            Part("Pay with a gift card", "Checkout takes a code, and charges the rest.", "# Three", [], [1]),
            Part("Refund to a gift card", "A refund goes back to the card that paid.", "# Four", [], [2, 3]),
        ]
        plan = replace(
            plan_of("# Plan\n\nSell and accept gift cards.", 1, "In four parts.", [], []), parts=parts
        )
        self.record(
            task, "base_chosen", base_branch="main", base_sha=self.git("rev-parse", "main"), offline=False
        )
        return self.record(self.run(task), "plan_created", plan=plan, title=task.title)

    def start_parts(self, whole):
        """Have the real loop make the tasks for an approved plan's parts."""
        whole = self.repo.tasks.get(whole.id)
        self.git("switch", "-qc", whole.branch)
        self.commit({self.repo.plan_paths(whole)[0]: whole.plan.body})
        self.git("switch", "-q", "main")
        drive(self.service.engine, self.repo, whole.id)
        return [self.repo.tasks.get(part) for part in self.repo.tasks.get(whole.id).stack.parts]

    def approve(self, task, after=0):
        task = self.record(task, "plan_approved", PERSON, after, hash=task.plan.hash)
        return self.record(task, "work_prepared", after=4)

    def work(self, task, files=None, summary="Changed it.", **run):
        base = head = self.git("rev-parse", "main")
        added = removed = 0
        if files:
            self.git("switch", "-qc", task.branch)
            head = self.commit(files)
            self.git("switch", "-q", "main")
            counts = [
                line.replace("-", "0").split()
                for line in self.git("diff", "--numstat", base, head).split("\n")
            ]
            added, removed = (sum(int(row[column]) for row in counts) for column in (0, 1))
        self.record(task, "base_chosen", base_branch="main", base_sha=base, offline=False)
        change = Change(summary, head, len(files or ()), added, removed)
        return self.record(self.run(task, "codex", **run), "work_done", change=change)

    def rework(self, task, files):
        """Carry out a follow-up that has been asked for."""
        self.git("switch", "-q", task.branch)
        head = self.commit(files)
        self.git("switch", "-q", "main")
        self.record(task, "work_prepared")
        return self.finish(self.record(task, "work_done", change=replace(task.change, head=head)))

    def finish(self, task, checks=None, findings=(), note=None, **run):
        checked = Verification(task.change.head, recipe(self.repo.settings), "red_green")
        checks = checks or [Check("pytest -q", "passed")]
        self.record(task, "checks_passed", after=38, checks=checks, verification=checked)
        self.record(self.run(task, **run), "review_done", findings=list(findings))
        self.record(
            task, "compound_done", after=21, lesson=NoteOutcome(note, "" if note else "It was routine.")
        )
        return self.record(task, "task_completed", after=1)
