"""The demo's repo, which has a failing test, and what its scripted model says and does."""

from codabot.demo.model_server import Answer, Script, Step, Turn, WriteFile
from codabot.demo.script import next_move, scripted

REQUEST = "add retries to the uploader"

FILES = {
    ".gitignore": "__pycache__/\n",
    "uploader.py": '''\
def upload(send, data):
    """Send data, and return the server's receipt."""
    return send(data)
''',
    "test_uploader.py": """\
import unittest
from unittest.mock import Mock

from uploader import upload


class UploadTest(unittest.TestCase):
    def test_survives_a_dropped_connection(self):
        send = Mock(side_effect=[ConnectionError, "receipt"])
        self.assertEqual(upload(send, b"report"), "receipt")
""",
    "docs/solutions/networking/retry-only-connection-errors.md": """\
---
title: Retry only on connection errors
date: 2026-01-12
status: completed
tags: [retries, uploader]
category: networking
---

Retrying every exception made the uploader repeat requests that the server had refused. Retry on
`ConnectionError` alone.
""",
}

FIRST_TRY = '''\
ATTEMPTS = 3


def upload(send, data):
    """Send data, and return the server's receipt."""
    for _ in range(ATTEMPTS):
        try:
            return send(data)
        except ConnectionError:
            continue
'''
SECOND_TRY = FIRST_TRY.replace("range(ATTEMPTS)", "range(ATTEMPTS - 1)") + "    return send(data)\n"
SECOND_TEST = (
    FILES["test_uploader.py"]
    + """
    def test_raises_when_every_attempt_fails(self):
        with self.assertRaises(ConnectionError):
            upload(Mock(side_effect=ConnectionError), b"report")
"""
)

PLAN = {
    "title": "Retry uploads after a dropped connection",
    "goal": "One dropped connection fails a whole upload. Try up to three times, on connection errors only.",
    "steps": ["Loop over `send` in `upload`, catching `ConnectionError`.", "Let the last failure through."],
    "files": [{"path": "uploader.py", "change": "retry in `upload`"}],
    "risks": ["If the server got the data before the connection dropped, it gets it twice."],
    "verification": ["`test_survives_a_dropped_connection` fails now, and must pass."],
    "notes_used": ["docs/solutions/networking/retry-only-connection-errors.md"],
}
SWALLOWED = {
    "severity": "P1",
    "title": "After the last attempt, the error is swallowed",
    "location": "uploader.py:10",
    "detail": "With three failures `upload` returns None, so the caller believes that the data arrived.",
}
NO_PAUSE = {
    "severity": "P3",
    "title": "There is no pause between attempts",
    "location": "uploader.py:6",
    "detail": "A short back-off would ride out longer drops.",
}
NOTE = {
    "action": "add",
    "reason": "The first attempt hid a failure.",
    "existing": "",
    "title": "A retry loop must raise after its last attempt",
    "category": "networking",
    "tags": ["retries", "uploader"],
    "problem": "`upload` returned None when every attempt failed.",
    "cause": "The loop caught the last `ConnectionError` too, and fell off its end.",
    "fix": "Make the last attempt outside the `try`.",
    "prevention": "Test the case in which every attempt fails.",
    "files": ["uploader.py"],
}


def script() -> Script:
    def done(summary: str) -> Answer:
        return Answer({"outcome": "done", "summary": summary, "commit_message": PLAN["title"]})

    def work(turn: Turn) -> Step:
        first: list[Step] = [WriteFile("uploader.py", FIRST_TRY), done("`upload` now tries three times.")]
        second: list[Step] = [
            WriteFile("uploader.py", SECOND_TRY),
            WriteFile("test_uploader.py", SECOND_TEST),
            done("`upload` now tries three times, and raises if all of them fail. Both cases are tested."),
        ]
        return next_move(second if str(SWALLOWED["title"]) in turn.prompt else first, turn)

    def review(turn: Turn) -> Step:
        fixed = "range(ATTEMPTS - 1)" in turn.prompt
        return Answer({"summary": "", "findings": [NO_PAUSE if fixed else SWALLOWED]})

    plan = [Answer(PLAN)]
    return scripted({"plan": plan, "work": work, "review": review, "compound": [Answer(NOTE)]})
