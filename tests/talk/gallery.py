"""Every kind of message that the bot sends, on a made-up repo.

`python -m tests.talk.gallery` redraws `docs/images/cards.png`. Given a folder, it draws them all there instead,
as contact sheets of phone screens.
"""
# ruff: noqa: E501

import os
import sys
import tempfile
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

from codabot.alerts.delivery import AlertBatch
from codabot.alerts.policy import Alert
from codabot.demo.slack import COLLEAGUE, GENERAL, OWNER, PRIVATE, RANDOM, STRANGER, FakeSlack, Message
from codabot.loop.task_files import plan_of
from codabot.service import reports, requests, reviews, side_questions
from codabot.service.requests import Request
from codabot.service.view import view_of
from codabot.slack import alert_messages, card, home, preferences, summary, thread, trackers, uploads
from codabot.tasks import events
from codabot.tasks.basics import Actor, utcnow
from codabot.tasks.records import (
    Answer,
    Block,
    Card,
    Check,
    Finding,
    NoteRef,
    Part,
    Progress,
    PullRequest,
    Question,
    SlackLocation,
    Wait,
)
from codabot.tasks.stack import Stack
from tests.support.waiting import until
from tests.talk.surfaces import PULL_REQUEST, Surfaces
from tests.web.sample_shop import RETRYING, TEST, UPLOAD
from tests.web.stage import PERSON

CARDS = Path(__file__).parents[2] / "docs" / "images" / "cards.png"
IN_SLACK = Actor("slack", OWNER, "owner")
TITLE = "Retry uploads after a server error"
GOAL = "One 503 fails a whole upload. Try up to four times, with a growing pause, on 5xx errors only."
PLAN = f"""## Goal

{GOAL} See [the bucket's guide](https://example.com/docs/retries).

## Steps

1. Wrap `bucket.put` in a loop in `shop/upload.py`.
2. Raise at once on a 4xx.

| Status | Tries | Pause |
|---|---|---|
| 4xx | 1 | none |
| 5xx | 4 | 1 to 4 s |

## Verification

- `pytest -q` passes, with a new test for a 503.
"""
DONE = "`upload` now tries four times on a 5xx, and raises at once on a 4xx. A test covers the 503."
FAILURE = "tests/test_upload.py:14: in test_a_503_is_tried_again\n    assert bucket.calls == 3\nE   assert 1 == 3\n1 failed, 41 passed in 2.10s"
FINDINGS = [
    Finding(
        "a1",
        "P2",
        "The pause has no jitter",
        "Workers that fail together retry together.",
        "shop/upload.py:19",
    ),
    Finding("b2", "P3", "`tries` is undocumented", "Say what it counts.", "shop/upload.py:10"),
]
SERIOUS = Finding(
    "c3", "P1", "A retry can store the image twice", "`put` is not idempotent.", "shop/upload.py:13"
)
REPLY = "A 4xx would fail the same way again, so only 5xx is retried (`shop/upload.py:15`).\n\nSources: `shop/upload.py:15`"
LISTINGS = [
    "help",
    "help plan",
    "status",
    "runs --limit 3",
    "events --limit 4",
    "usage",
    "alerts",
    "search retry",
]
LISTINGS += [
    "quiet 22:00-08:00",
    "focus 2h",
    "focus off",
    "schedule every monday 09:00 update the dependencies",
]
LISTINGS += [
    "schedule list",
    "pause",
    "resume",
    "stauts",
    "approve",
    "approve retry",
    "plan --quik x",
    "land --all",
]
NOTE = "docs/solutions/network/retry.md"


class Gallery(Surfaces):
    def __init__(self, folder, slack):
        super().__init__(folder, slack)
        self.commit(
            {
                "shop/upload.py": UPLOAD,
                NOTE: "---\ntitle: Retry only what can succeed\n---\nNever retry a 4xx.\n",
            }
        )
        self.repo.index.refresh()
        self.settings(web={"port": 0}, slack={"owner": OWNER, "allowed_users": [COLLEAGUE]})
        self.cards = []

    def draft(self, title=TITLE, request=None, name="retry-uploads", kind="change"):
        return super().draft(title, request, name, kind)

    def plan(self, task=None, body=PLAN, summary=GOAL, notes=(NOTE,), **run):
        return super().plan(task, body, summary, notes, **run)

    def worked(self):
        return self.work(self.working(), {"shop/upload.py": RETRYING, "tests/test_upload.py": TEST}, DONE)

    def completed(self, *arguments, task=None, **more):
        return super().completed(*arguments, task=task or self.worked(), **more)

    def card_of(self, task):
        return card.card(view_of(self.service, self.repo.tasks.get(task.id)), utcnow())

    def snap(self, task):
        self.cards.append(self.card_of(task))
        return task

    def wait(self, kind, reason, until=None, question=None):
        return self.snap(
            self.record(self.working(), "task_waiting", wait=Wait(kind, reason, until, question))
        )

    def first_and_last(self):
        task = self.snap(self.plan())
        task = self.work(self.approve(task), {"shop/upload.py": RETRYING, "tests/test_upload.py": TEST}, DONE)
        return self.snap(
            self.finish(task, findings=FINDINGS[1:], note=NoteRef(NOTE, "Retry only what can succeed"))
        )

    def open_tasks(self):
        later = utcnow() + timedelta(hours=3)
        task = self.snap(self.start_run(self.draft()))
        self.record(task, "task_cancelled", IN_SLACK)
        task = self.record(self.plan(), "changes_requested", IN_SLACK, text="Cap the pause at two seconds.")
        self.snap(self.plan(task, PLAN.replace("1 to 4 s", "at most 2 s")))
        task = self.start_run(self.working(), "codex")
        self.repo.report(task.id, Progress("Editing shop/upload.py"))
        self.record(self.snap(task), "steered", IN_SLACK, text="Keep the old signature.")
        self.record(task, "agent_retried", notice="Codex's process was lost, so it is being started again.")
        options = ["Keep it", "Drop it, and migrate its callers in this change"]
        self.wait(
            "question",
            "Codex has a question.",
            None,
            Question("`upload_old` has two callers. Keep it?", options),
        )
        self.wait(
            "question",
            "Claude Code asks for permission.",
            None,
            Question("", [], "Bash", "pip install tenacity"),
        )
        self.wait(
            "question",
            "Codex asks for permission.",
            None,
            Question("To fetch the wheels.", [], "network", "network"),
        )
        self.wait("usage_limit", "Claude Code reached its usage limit.", later)
        self.wait("budget", "It has used its budget of $5.00.")
        self.wait("tonight", "Approved to run tonight.", later)
        self.wait("taken", "maintainer has taken over.")
        failed = [Check("pytest -q", "failed", FAILURE)]
        task = self.record(
            self.worked(), "fix_requested", message="Fix it.", checks=failed, findings=[SERIOUS]
        )
        block = Block(
            "`pytest -q` still fails after 2 rounds of fixes.", "Retry with a note, or cancel.", FAILURE, True
        )
        self.snap(self.record(task, "task_blocked", block=block))
        self.snap(self.in_conflict())

    def ended_tasks(self):
        self.snap(
            self.record(self.record(self.plan(), "plan_rejected", IN_SLACK, reason=""), "task_released")
        )
        task = self.record(self.worked(), "task_cancelled", IN_SLACK)
        self.record(
            task, "work_kept", where="refs/coda/kept/1", text="Unfinished work is kept in `refs/coda/kept/1`."
        )
        self.snap(self.record(task, "task_released"))
        self.snap(self.completed("failed"))
        self.record(self.worked(), "checks_passed", checks=[Check("pytest -q", "already_red", FAILURE)])
        task = self.snap(self.completed("already_red", unconfined="bwrap is not installed."))
        self.snap(self.record(task, "verify_requested", IN_SLACK))
        self.record(
            task,
            "verify_done",
            checks=[Check("pytest -q", "flaky", FAILURE)],
            verification=self.verification(task),
        )
        task = self.snap(self.completed(findings=[SERIOUS, *FINDINGS], proof="passes_without"))
        task = self.record(task, "finding_dismissed", IN_SLACK, finding="b2")
        self.cards.append(card.findings(view_of(self.service, task)))
        self.record(task, "follow_up_requested", IN_SLACK, text="Log each retry.")
        self.record(self.record(task, "follow_up_cancelled", IN_SLACK), "task_released")
        self.snap(self.record(self.completed(), "conflicts_changed", files=["shop/upload.py"]))
        task = self.snap(self.with_artifacts(self.worked()))
        self.cards += [instead for _, instead in uploads.comparisons(self.repo, task)]
        self.snap(
            self.record(
                self.completed(), "pull_request_changed", pull_request=PullRequest(PULL_REQUEST, "abc", 7)
            )
        )
        self.snap(self.in_trouble())
        self.snap(self.queued())
        self.snap(
            self.with_landing(
                "landing_waiting",
                "waiting",
                self.queued(),
                reason="`pytest -q` fails on main itself, so nothing can land.",
                detail=FAILURE,
            )
        )
        self.snap(self.refused())
        self.record(
            self.queued(),
            "landing_withdrawn",
            reason="It left the landing queue, because its branch changed.",
        )
        self.snap(self.landed())
        idea = Answer(
            "## Options\n\n1. Retry in `upload`.\n2. Queue failed uploads.\n\nI recommend the first.",
            "docs/brainstorms/uploads.md",
            "Retry",
        )
        self.snap(
            self.record(
                self.draft("How to make uploads reliable", name="uploads", kind="brainstorm"),
                "answer_given",
                answer=idea,
            )
        )
        asker = replace(IN_SLACK, key="message:C:1")
        task = self.snap(
            side_questions.ask(self.service, asker, self.repo, self.completed(), Request("Why only 5xx?"))
        )
        self.snap(self.record(task, "answer_given", answer=Answer(REPLY)))
        self.cards += [
            card.damaged("The task 2026-03-02-retry is damaged: line 7 of its journal is not an entry.")
        ]

    def reviewed(self):
        self.git("switch", "-qc", "feature/retries")
        self.commit({"shop/upload.py": RETRYING})
        self.git("switch", "-q", "main")
        task = self.snap(reviews.start(self.service, PERSON, self.repo, Request("feature/retries")))
        task = self.snap(self.record(task, "task_completed", findings=[SERIOUS, *FINDINGS]))
        self.cards.append(card.findings(view_of(self.service, task)))
        fields = {
            "kind": "review",
            "title": "Review #7: Retry uploads",
            "request": "Review it.",
            "change": task.change,
        }
        subject = replace(
            task.subject,
            name="#7",
            number=7,
            url=PULL_REQUEST,
            author="stranger",
            untrusted="It is from a fork.",
        )
        fields |= {"subject": subject, "base_branch": "main", "base_sha": task.base_sha}
        task = requests.create(self.repo, PERSON, requests.name_for("review 7"), fields)
        task = self.snap(self.record(task, "task_completed", findings=FINDINGS))
        self.cards.append(card.findings(view_of(self.service, task)))
        self.snap(self.record(task, "subject_changed", outdated="The pull request has new commits."))

    def in_parts(self):
        titles = [
            "Add a retry helper",
            "Retry image uploads",
            "Retry invoice uploads",
            "Report uploads that gave up",
        ]
        parts = [
            Part(title, title, title, [], after)
            for title, after in zip(titles, [[], [1], [1], [2, 3]], strict=True)
        ]
        whole = self.draft("Make every upload survive a server error", name="uploads")
        plan = replace(plan_of(PLAN, 1, GOAL, ["shop/upload.py"], []), parts=parts)
        whole = self.snap(self.record(whole, "plan_created", plan=plan, title=whole.title))
        listed = [*reports.asked_of(whole), *reports.asked_of(self.plan())]
        self.cards.append(
            summary.message(
                self.service, summary.Summary("", groups=[summary.decisions("Waiting for you", listed)])
            )
        )
        self.record(whole, "plan_approved", IN_SLACK, hash=plan.hash)
        made = []
        for number, one in enumerate(parts, 1):
            stack = Stack(after=[made[n - 1].id for n in one.after], parent=whole.id, number=number)
            opening = events.TaskCreated(
                "change",
                one.title,
                one.title,
                f"coda/part{number}",
                stack=stack,
                plan=plan_of("Do it.", 1, "", [], []),
            )
            made.append(
                self.repo.tasks.create(f"{whole.id}-part{number}", IN_SLACK, lambda _, event=opening: event)
            )
        self.record(whole, "stack_changed", stack=Stack(parts=[one.id for one in made]))
        self.record(whole, "task_waiting", wait=Wait("parts", "1 of 4 parts is done. Part 3 waits for you."))
        for one in made[:3]:
            self.record(one, "work_prepared")
        self.record(made[0], "task_completed")
        stuck = self.record(
            made[2], "task_blocked", block=Block("`pytest -q` still fails.", "Retry with a note, or cancel.")
        )
        self.record(
            made[3], "task_waiting", wait=Wait("parents", "It starts once parts 2 and 3 have finished.")
        )
        self.snap(whole)
        self.cards.append(
            summary.message(
                self.service, summary.Summary("", groups=[summary.decisions("", reports.asked_of(stuck))])
            )
        )
        child = self.record(
            self.working(), "stack_changed", stack=Stack(after=[whole.id]), text=f"It starts from {whole.id}."
        )
        self.snap(
            self.record(
                child, "task_waiting", wait=Wait("parents", f"It starts once {whole.id} has finished.")
            )
        )
        self.snap(
            self.record(
                child, "task_waiting", wait=Wait("lost_parent", f"It needs {whole.id}, which was cancelled.")
            )
        )

    def thread_messages(self):
        """Each different reply that the tasks' journals make, and the kinds of entry that made any."""
        found, kinds = {}, set()
        for row in self.repo.tasks.select("SELECT id FROM tasks ORDER BY updated_at"):
            task = self.repo.tasks.get(row[0])
            for entry in self.repo.tasks.entries(task.id):
                for payload in thread.messages(self.repo, task, entry):
                    found.setdefault(str(payload.blocks), payload)
                    kinds.add(thread.RENDERERS[type(entry.event)])
        conflict = trackers.conflict(self.in_conflict(), 5, "The title changed both here and in ENG-1.")
        return [*found.values(), conflict], kinds

    def lists(self):
        """Alerts, the morning's message, a digest and Home. They are drawn while there are few tasks."""
        now = utcnow()
        empty = home.view(self.service, OWNER, now)
        plan, done, landed, refused = (
            self.plan(),
            self.completed(findings=FINDINGS),
            self.landed(),
            self.refused(),
        )
        self.blocked(), self.working()
        ids = {"landed": [landed.id], "refused": [refused.id], "waiting": []}
        report = self.record(refused, "landing_reported", base_branch="main", **ids)
        asking = Alert("k", OWNER, "approval", now, plan.reference, plan.state_position)
        finished = Alert("k", OWNER, "finished", now, done.reference)
        batches = [
            ("now", [asking]),
            ("now", [replace(asking, reminder=True)]),
            ("now", [replace(asking, asker=COLLEAGUE)]),
            ("now", [finished]),
            ("now", [Alert("k", OWNER, "landing", now, refused.reference, report.position, "Landing on main")]),
            ("now", [Alert("k", OWNER, "trouble", now, text="Settings not applied, so the last good ones stand. config.yaml:2: `25:00` is not a time.")]),
            ("catch_up", [finished]),
            ("daily", [Alert("k", OWNER, "daily", now)]),
        ]  # fmt: skip
        since = {"daily": now - timedelta(days=1)}
        written = [
            alert_messages.write(
                self.service, AlertBatch("k", OWNER, OWNER, occasion, alerts, now, since.get(occasion))
            )
            for occasion, alerts in batches
        ]
        drawn = [
            *(summary.message(self.service, one) for one in written),
            home.view(self.service, OWNER, now),
        ]
        return [empty, *drawn, *self.answers(plan, done), summary.message(self.service, written[0])]

    def answers(self, plan, done):
        """What commands, messages and buttons are answered with, through Bolt."""
        slack = self.slack
        self.listen()

        def answered(act, seen=lambda: slack.ephemerals):
            before = len(seen())
            act()
            return until(lambda: seen()[before:], "an answer")[0]

        def posted(task):
            message = self.drawn(task)
            self.record(
                task, "card_posted", card=Card(GENERAL, message.ts, message.ts, "https://example.com/card")
            )
            return message

        on_plan, on_done = posted(plan), posted(done)
        for message, button in ((on_plan, "Read plan"), (on_plan, "Request changes"), (on_done, "View diff")):
            answered(lambda m=message, b=button: slack.click(m, b), lambda: slack.modals)
        settled = self.with_landing("landing_requested", "queued", resolution=done.change.head)
        answered(lambda: slack.click(self.drawn(settled), "View resolution"), lambda: slack.modals)
        for text in (f"show {plan.id}", f"show {done.id} --diff", f"logs {done.id}", *LISTINGS):
            self.slash(text)
        answered(lambda: slack.slash("status", user=STRANGER))
        offer = answered(lambda: slack.mention("lgtm, go ahead", thread=on_plan))
        answered(lambda: slack.click(offer, "Approve"))
        answered(lambda: slack.submit(slack.modals[1], "Cap the pause."))
        finished = posted(self.completed())
        answered(lambda: slack.mention("thanks!", thread=finished))
        offer = answered(lambda: slack.mention("can you make it faster?", thread=finished))
        answered(lambda: slack.click(offer, "Just answer it"))
        answered(
            lambda: slack.shortcut(
                "plan_this", slack.say("Same here", thread=slack.say("It crashes", PRIVATE).message).message
            )
        )
        self.settings(
            slack={"owner": OWNER}, repos=[str(self.make_repo(self.root.with_name("admin"), {"a": "a"}))]
        )
        answered(lambda: slack.slash("plan add a footer"))
        self.settings(slack={"owner": OWNER})
        away = replace(self.repo.tasks.get(plan.id), place=SlackLocation(RANDOM))
        return [
            *slack.ephemerals,
            card.posted_elsewhere(away),
            *slack.modals,
            preferences.form(self.service.people.get(OWNER)),
        ]

    def everything(self):
        lists = self.lists()
        self.first_and_last()
        self.open_tasks()
        self.ended_tasks()
        self.reviewed()
        self.in_parts()
        return {"cards": self.cards, "replies": self.thread_messages()[0], "lists": lists}


def drawable(shown):
    return (
        shown
        if isinstance(shown, dict) or hasattr(shown, "edits")
        else Message(channel=GENERAL, ts="1.0", blocks=shown.blocks)
    )


def main():
    from tests.support.render_slack import render, render_sheets

    with tempfile.TemporaryDirectory() as folder, FakeSlack() as slack:
        outer = dict(os.environ)
        os.environ.clear()
        os.environ.update(HOME=folder, PATH=outer["PATH"], **slack.environment)
        with Gallery(Path(folder), slack) as gallery:
            found = gallery.everything() if sys.argv[1:] else gallery.first_and_last()
        os.environ.clear()
        os.environ.update(outer)
    if not sys.argv[1:]:
        render(map(drawable, gallery.cards), CARDS, 430, side_by_side=True)
        return
    for name, shown in found.items():
        render_sheets(list(map(drawable, shown)), Path(sys.argv[1]), name)


if __name__ == "__main__":
    main()
