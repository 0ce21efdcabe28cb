"""A made-up repo in the middle of a busy month, for the pictures in the docs."""
# ruff: noqa: E501

import random
import uuid
from dataclasses import replace
from datetime import timedelta
from itertools import cycle

from codabot.tasks.basics import Usage, utcnow
from codabot.tasks.records import Block, Check, Finding, NoteRef, Progress, Question, Wait
from tests.transcripts.samples import prompt, reply, tool
from tests.web.stage import PERSON

UPLOAD = '''"""Sends product images to the bucket."""

import logging

from shop.storage import Bucket, StorageError

log = logging.getLogger(__name__)


def upload(bucket: Bucket, key: str, data: bytes) -> str:
    try:
        return bucket.put(key, data)
    except StorageError:
        log.exception("upload of %s failed", key)
        raise
'''
RETRYING = UPLOAD.partition("def upload")[0].replace("logging\n", "logging\nimport time\n", 1) + (
    """def upload(bucket: Bucket, key: str, data: bytes, tries: int = 4) -> str:
    for attempt in range(1, tries + 1):
        try:
            return bucket.put(key, data)
        except StorageError as error:
            # A 4xx would fail the same way again.
            if error.status < 500 or attempt == tries:
                log.exception("upload of %s failed", key)
                raise
            time.sleep(0.5 * 2**attempt)
"""
)
TEST = """def test_a_503_is_tried_again(bucket):
    bucket.fail(503, times=2)
    assert upload(bucket, "a.png", b"...") == "a.png"
    assert bucket.calls == 3
"""
PLAN = """# Make the payment webhook idempotent

## Goal

The provider sends an event again when we answer slowly, and `handle_event` then charges the order twice. \
Record each event's id in the same transaction as its effect, and skip those already seen.

## Steps

1. Add a `webhook_events` table whose key is the provider's event id.
2. In `handle_event`, insert the id first, and return 200 if it is there already.
3. {third}

```python
with db.transaction():
    if not events.claim(event.id):
        return Response(status=200)  # a repeat
    orders.mark_paid(event.order_id)
```

## Files

- `shop/payments/webhook.py`: claim the event before acting
- `migrations/0042_webhook_events.sql`: the new table

## Risks

- An event that is in flight during the deploy has no row, so it could still repeat once.

## Verification

- Send one event twice, at the same moment, and assert that there is one charge.
"""
NOTES = {
    "payments/webhooks-repeat": ("Webhooks arrive at least once", "webhooks, idempotency", "The provider repeats an event after ten seconds without an answer, so a slow handler runs twice."),
    "database/locking-migrations": ("Adding a column with a default locks the orders table", "postgres, migrations", "The migration rewrote nine million rows under an exclusive lock, and checkout timed out."),
    "database/cart-n-plus-one": ("The cart made one query for each line", "postgres, orm", "Each line loaded its product lazily, so a cart of forty lines took two seconds."),
    "test-failures/midnight": ("Date tests fail near midnight UTC", "time-zones, flaky", "The fixture used local time and the code used UTC, so the two disagreed for an hour a day."),
    "storage/retry-only-5xx": ("Retry the bucket only on a 5xx", "retries, idempotency", "A 403 from an expired key was retried for minutes, which hid the real error."),
}  # fmt: skip
PAST = [
    "Paginate the orders export",
    "Round VAT per line, not per order",
    "Drop the legacy coupon endpoint",
    "Cache the category tree",
    "Show stock in the search results",
    "Fix the flaky checkout test",
    "Index orders by customer",
]


def files():
    notes = {
        f"docs/solutions/{path}.md": f"---\ntitle: {title}\ntags: [{tags}]\ndate: 2026-03-02\n---\n# {title}\n\n"
        f"## Problem\n\n{problem}\n\n## Fix\n\nMake the operation safe to repeat, and test it twice over.\n"
        for path, (title, tags, problem) in NOTES.items()
    }
    return notes | {"shop/upload.py": UPLOAD}


def fill(stage):
    """Returns the task that waits for approval, and the one that is ready to land."""
    dice, titles = random.Random(7), cycle(PAST)

    def used(dollars=True):
        usage = Usage(dice.randint(4, 30) * 1000, dice.randint(2, 9) * 1000, 0, dice.randint(40, 190) * 1000)
        return {
            "usage": replace(usage, dollars=usage.tokens / 4e5 if dollars else 0),
            "seconds": dice.randint(70, 330),
        }

    def begin(title, ago, name="task", request=None):
        stage.now = utcnow() - timedelta(minutes=ago)
        return stage.draft(title, request, name)

    for back in range(29, 0, -1):
        for _ in range(0 if back % 7 in (5, 6) else dice.randint(1, 5)):
            task = stage.plan(begin(next(titles), back * 1440 + dice.randint(0, 200)), **used())
            if (luck := dice.random()) < 0.2:
                stage.record(
                    task, "plan_rejected" if luck < 0.13 else "task_cancelled", PERSON, reason="Not now."
                )
                stage.record(task, "task_released")
                continue
            task = stage.work(stage.approve(task), **used(False))
            size = replace(task.change, added=dice.randint(9, 240), removed=dice.randint(2, 90))
            task = stage.record(task, "checks_passed", change=size)
            stage.record(task, "review_done")
            stage.record(stage.record(task, "compound_done", lesson={}), "task_completed")
            stage.record(task, "task_merged")

    done = stage.plan(
        begin("Retry image uploads", 95, "retry-uploads"), said=["Reading shop/upload.py"], **used()
    )
    summary = "`upload` now tries a 5xx up to four times, with a growing pause. A 4xx still fails at once."
    changed = {"shop/upload.py": RETRYING, "tests/test_upload.py": TEST}
    said = [
        "Editing shop/upload.py",
        "Editing tests/test_upload.py",
        "Running pytest -q tests/test_upload.py",
    ]
    done = stage.work(stage.approve(done, 540), changed, summary, said=said, **used(False))
    stage.shell(done, "pytest -q", b"." * 60 + b" [100%]\n214 passed in 36.20s\n")
    jitter = Finding(
        "1",
        "P2",
        "The pauses have no jitter",
        "Workers that fail together retry together.",
        "shop/upload.py:20",
    )
    note = NoteRef("docs/solutions/storage/retry-only-5xx.md", NOTES["storage/retry-only-5xx"][0])
    done = stage.finish(
        done, [Check("pytest -q", "passed")], [jitter], note, said=["Reading the diff"], **used()
    )

    asked = "Two customers were charged twice last night. Find out why, and fix it."
    waiting = begin("Make the payment webhook idempotent", 24, "idempotent-webhook", asked)
    gist = "A slow answer makes the provider resend, and the order is charged twice. Record each event's id, and skip repeats."
    cited = ["docs/solutions/payments/webhooks-repeat.md", "docs/solutions/database/locking-migrations.md"]
    waiting = stage.plan(waiting, PLAN.format(third="Keep the ids for ever."), gist, cited, **used())
    stage.record(waiting, "changes_requested", PERSON, 400, text="Don't let that table grow for ever.")
    third = "Delete ids older than 30 days in the nightly job."
    waiting = stage.plan(waiting, PLAN.format(third=third), gist, cited, **used())

    task = stage.approve(stage.plan(begin("Move prices to integer cents", 21), **used()), 200)
    question = Question(
        "Should the public API keep sending `price` as a decimal string?", ["Keep it", "Send cents"]
    )
    stage.record(
        stage.run(task, "codex", **used(False)), "task_waiting", wait=Wait("question", "", None, question)
    )
    task = stage.work(
        stage.approve(stage.plan(begin("Upgrade to SQLAlchemy 2", 20), **used())), **used(False)
    )
    block = Block(
        "`pytest -q` still fails after 2 fix rounds.", "Retry with a note.", "FAILED test_refund", True
    )
    stage.record(task, "task_blocked", block=block)
    task = stage.start_run(
        stage.approve(stage.plan(begin("Rate-limit the login form", 9), **used())), "codex"
    )
    stage.repo.report(task.id, Progress("Running pytest -q tests/test_login.py"))
    task = stage.start_run(begin("Email a receipt after each refund", 1))
    stage.repo.report(task.id, Progress("Reading shop/mail/templates.py"))
    stage.now = None
    _sessions(stage)
    return waiting, done


def _sessions(stage):
    at = {"at": (utcnow() - timedelta(minutes=50)).isoformat()}
    talk = [
        prompt("Why does the cart page take two seconds for a big order?", **at),
        reply("I'll look at the queries that the page makes.", **at),
        *tool("Grep", {"pattern": "def cart_view"}, "shop/cart/views.py:41", **at),
        *tool("Read", {"file_path": "shop/cart/views.py"}, "def cart_view(request):\n    ...", **at),
        *tool("Bash", {"command": "pytest -q -k cart --count-queries"}, "41 queries", **at),
        reply("Each line loads its product lazily: **41 queries** for 40 lines. Join them:\n\n```python\nlines = cart.lines.options(joinedload(Line.product))\n```", tokens=(30, 900, 0, 52000), **at),
        prompt("Do that, and add a test that counts the queries.", **at),
        *tool("Edit", {"file_path": "/code/shop/shop/cart/views.py"}, "ok", **at),
        reply("Done. The cart now makes two queries, however many lines it has.", **at),
    ]  # fmt: skip
    others = [[prompt(title, session=str(uuid.uuid4()), **at)] for title in PAST[:4]]
    stage.archive(talk, *others)
