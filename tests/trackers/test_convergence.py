"""Seeded runs of edits on both sides, outages, lost replies, crashes and a deleted state.db."""

import contextlib
import itertools
import random
from collections import defaultdict

import pytest

from codabot.net.errors import ApiUnavailable
from codabot.tasks import events
from codabot.tasks.workflows import ENDED, Status
from tests.trackers.fake_jira import FakeJira
from tests.trackers.fake_linear import FakeLinear
from tests.trackers.synced_repo import PERSON

SEEDS = range(2)
STEPS = 70


class Crash(BaseException):
    """Nothing catches it, and nothing in memory outlives it."""


class Storm:
    def __init__(self, synced, dice):
        self.synced, self.site, self.dice = synced, synced.site, dice
        self.site.lagging = True
        self.names = (f"Title {n}." for n in itertools.count())
        self.tasks = []
        self.titles = defaultdict(list)
        self.descriptions = {}
        self.moves = defaultdict(list)
        self.theirs = {}

    def run(self):
        acts = [self.request] + [self.advance] * 5 + [self.edit] * 4 + [self.sync] * 5 + [self.pass_time]
        for _ in range(STEPS):
            self.dice.choice(acts if self.open() else [self.request])()

    def open(self):
        return [task for task in self.tasks if self.synced.get(task).status not in ENDED]

    def row(self, task):
        """People can edit an issue that codabot doesn't yet know it made."""
        made = (row for row in self.site.rows if row.by_api and row.born_for == task)
        return self.theirs.get(task) or next(made, None)

    def request(self):
        if self.dice.random() < 0.3:
            row = self.site.open(next(self.names), "A person's words")
            task = self.synced.request_from(row)
            self.theirs[task], self.descriptions[task] = row, "A person's words"
        else:
            task = self.synced.request(next(self.names))
        self.tasks.append(task)

    def advance(self):
        synced, task = self.synced, self.dice.choice(self.open())
        before = synced.get(task)
        if self.dice.random() < 0.08:
            synced.add(task, "task_cancelled", PERSON)
        elif before.status is Status.DRAFT or (before.status is Status.REVIEW and self.dice.random() < 0.6):
            synced.plan(task, next(self.names))
            if synced.get(task).title != before.title:
                self.titles[task].append(("coda", synced.get(task).title))
        else:
            {"review": synced.approve, "approved": synced.start, "executing": synced.complete}[before.status](
                task
            )

    def edit(self):
        task, roll = self.dice.choice(self.open()), self.dice.random()
        if (row := self.row(task)) is None:
            return
        if roll < 0.55:
            row.title = next(self.names)
            self.titles[task].append(("tracker", row.title))
        elif roll < 0.75:
            self.descriptions[task] = f"Rewritten, {next(self.names)}"
            self.site.write_description(row, self.descriptions[task])
        elif not self.moves[task]:
            row.state = self.dice.choice(["In Review", "In Review", "Canceled"])
            self.moves[task].append(row.state)

    def pass_time(self):
        self.synced.wait(minutes=5)
        if self.dice.random() < 0.5:
            self.synced.delete_database()
        self.answer_conflicts()

    def answer_conflicts(self):
        for task in self.tasks:
            if self.synced.get(task).tracker.sync:
                self.synced.settle(task, self.dice.choice(["coda", "tracker"]))

    def sync(self):
        append = self.synced.tasks.append

        def fault(request):
            odds = [0.03, 0.02, 0.3 if request.writes else 0.01, 1]
            return self.dice.choices(["down", "limited", "lost", None], odds)[0]

        def unlucky_append(task, event, *arguments, **data):
            roll = self.dice.random() if events.encode(event)[0].startswith("issue_") else 1
            if roll < 0.08:
                raise Crash
            if roll > 0.92 and roll < 1 and self.open():
                self.advance()  # the task moves while it is being synced
            task = append(task, event, *arguments, **data)
            if roll < 0.14:
                raise Crash
            return task

        self.site.fault, self.synced.tasks.append = fault, unlucky_append
        with contextlib.suppress(ApiUnavailable, Crash):
            self.calm_sync()
        self.site.fault, self.synced.tasks.append = lambda _: None, append

    def calm_sync(self):
        try:
            self.synced.sync()
        finally:
            for row in self.site.rows:
                if row.by_api and row.born_for is None:
                    row.born_for = next(
                        t for t in self.tasks if f"as {t} ." in spaced(self.site.description(row))
                    )

    def calm(self):
        for _ in range(3):
            self.synced.wait(minutes=5)
            self.answer_conflicts()
            self.calm_sync()


def spaced(text):
    return " ".join(text.replace("`", " ").split())


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("policy", ["coda_wins", "tracker_wins", "manual"])
@pytest.mark.parametrize(
    "site", [FakeJira, pytest.param(FakeLinear, marks=pytest.mark.thorough)], indirect=True
)
def test_both_sides_converge_with_no_twin_and_no_lost_edit(synced, site, policy, seed):
    dice = random.Random(f"{site.kind} {policy} {seed}")
    synced.configure(conflicts=policy, create="on_approval" if seed % 2 else "on_request")
    storm = Storm(synced, dice)
    storm.run()
    storm.calm()

    assert synced.is_at_rest()
    table = synced.table()
    assert sorted(row[2] for row in table) == sorted(row.id for row in site.rows), "a twin, or an orphan"
    synced.delete_database()
    assert synced.table() == table
    for task in map(synced.get, storm.tasks):
        if task.tracker.issue is None:
            assert task.status is Status.CANCELLED or not task.approved_hash
            continue
        row = synced.row(task.id)
        assert row.title == task.title
        assert len(site.said(row)) == (task.status in ENDED)
        no_title_was_lost(synced, task, storm.titles[task.id])
        no_move_was_lost(synced, task, storm.moves[task.id], policy)
        if task.id in storm.descriptions:
            assert site.description(row) == storm.descriptions[task.id]
        elif task.plan:
            assert f"Step {task.plan.revision}" in site.description(row)


def no_title_was_lost(synced, task, edits):
    """Each side's last edit reached the other side, or the thread was told that it lost a conflict."""
    told = synced.told(task.id)
    conflicts = " ".join(text for text in told if "Both sides" in text or "in place of" in text)
    arrived = {"tracker": " ".join(told), "coda": " ".join(str(r.body) for r in synced.site.writes)}
    for side, title in dict(edits).items():
        assert title in arrived[side] or title in conflicts
    if edits:
        assert edits[-1][1] == task.title or edits[-1][1] in conflicts


def no_move_was_lost(synced, task, moves, policy):
    state = synced.row(task.id).state
    if moves == ["Canceled"] and policy == "tracker_wins":
        assert state == "Canceled" and task.status in ENDED
    elif moves:
        assert state == moves[0] or any(moves[0] in text for text in synced.told(task.id))
    else:
        dropped = ("Canceled",) if task.tracker.sync.own_issue else ("Todo",)
        usual = {"executing": ("In Progress",), "completed": ("Done",), "cancelled": dropped}
        assert state in usual.get(task.status, ("Todo",))
        assert not any("moved to" in text for text in synced.told(task.id)), "an echo"
