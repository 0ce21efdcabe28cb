"""Real journals, moved through a task's life without agents, beside a real client of a stand-in."""

import hashlib
import itertools
from datetime import timedelta

from codabot.config.trackers import TrackerSettings
from codabot.state import queries, schema
from codabot.state.database import SharedDatabase
from codabot.state.tasks import Tasks
from codabot.tasks import events
from codabot.tasks.basics import CODABOT, Actor, utcnow
from codabot.tasks.workflows import Status
from codabot.trackers import create_issue
from codabot.trackers.sync_pass import SyncPass

PERSON = Actor("cli", name="owner")
CHANGE = {"summary": "Added an index.", "head": "abc", "files": 1, "added": 2, "removed": 0}


class SyncedRepo:
    def __init__(self, folder, site, tracker, **settings):
        self.site, self.tracker = site, tracker
        self.configure(**settings)
        self.open(folder)
        self.ahead = timedelta()
        self._revisions = itertools.count(1)

    def open(self, folder):
        self.database = SharedDatabase(folder / "state.db", [schema.SCHEMA])
        self.tasks = Tasks("repo", folder, self.database, lambda: None)

    def configure(self, **settings):
        self.settings = TrackerSettings(kind=self.site.kind, project="ENG", **settings)

    def sync(self, **options):
        report = []
        round = SyncPass(self.tasks, self.tracker, self.settings, utcnow() + self.ahead, report, **options)
        round.poll(queries.with_status(self.tasks, set(Status)))
        return report

    def wait(self, **how_long):
        self.ahead += timedelta(**how_long)
        if self.site.kind == "jira" and self.site.lagging and timedelta(**how_long) >= self.tracker.lag:
            self.site.catch_up()

    def request(self, title="Slow login", **more):
        fields = {"kind": "change", "title": title, "request": title, "branch": "coda/task", **more}
        return self.tasks.create("task", PERSON, lambda _: events.TaskCreated(**fields)).id

    def request_from(self, row):
        remote = self.tracker.get(row.key)
        task = self.request(remote.title)
        sync = create_issue.adoption(remote, self.settings, remote.title, claim="")
        self.add(task, "issue_linked", issue=remote.issue, sync=sync)
        return task

    def add(self, task, kind, by=CODABOT, **data):
        return self.tasks.append(task, events.EVENTS[kind](**data), by)

    def plan(self, task, title=None):
        if self.get(task).status is Status.REVIEW:
            self.add(task, "changes_requested", PERSON, text="Again")
        revision = next(self._revisions)
        body = f"## Steps\n\n- Step {revision}\n- Return `List<T>`"
        plan = {"body": body, "hash": hashlib.sha256(body.encode()).hexdigest(), "revision": revision}
        title = title or self.get(task).tracker.plan_title or self.get(task).title
        self.add(task, "plan_created", title=title, plan={**plan, "summary": ""})

    def approve(self, task):
        if self.get(task).plan is None:
            self.plan(task)
        self.add(task, "plan_approved", PERSON, hash=self.get(task).plan.hash)
        return task

    def start(self, task):
        if not self.get(task).approved_hash:
            self.approve(task)
        self.add(task, "work_prepared")
        return task

    def complete(self, task):
        self.add(task, "task_completed", change=CHANGE)

    def get(self, task):
        return self.tasks.get(task)

    def row(self, task):
        return self.site.find(self.get(task).tracker.issue.id)

    def told(self, task):
        entries = self.tasks.entries(task)
        return [e.data["text"] for e in entries if e.type in ("issue_changed", "issue_conflict")]

    def settle(self, task, keep):
        for conflict in self.get(task).tracker.sync.conflicts.values():
            if conflict.keep is None:
                self.add(task, "issue_conflict_settled", PERSON, conflict=conflict.id, keep=keep)

    def table(self):
        return self.tasks.select("SELECT * FROM tracker_sync ORDER BY coda_id")

    def delete_database(self):
        self.database.close()
        self.database.path.unlink(missing_ok=True)

    def is_at_rest(self):
        """A further round changes nothing on either side."""
        before = len(self.site.writes), queries.last_event(self.tasks)
        self.sync()
        return (len(self.site.writes), queries.last_event(self.tasks)) == before
