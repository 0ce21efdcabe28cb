"""What stands between an open pull request and its merge, with the evidence that an agent would need."""

import contextlib
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from urllib.parse import quote

from codabot.config import ansi
from codabot.github.api import Api, Refused
from codabot.loop.answers import clean
from codabot.loop.prompting import tagged
from codabot.loop.task_files import one_line
from codabot.tasks.basics import Json
from codabot.tasks.task import Task

FAILED = ("failure", "timed_out", "startup_failure")
LONGEST_EVIDENCE = 16_000
MOST_CAUSES = 8
"""Any more come up after these are dealt with."""
_LOG_NOISE = re.compile(r"^\d{4}-\d\d-\d\dT[\d:.]+Z |" + ansi.SEQUENCE + r"|\r", re.MULTILINE)


@dataclass(frozen=True)
class Cause:
    """`evidence` takes the room it may fill, and is called only for a cause that is news."""

    key: str
    summary: str
    evidence: Callable[[int], str]


class Inspection:
    """One look at a pull request.

    A review is dealt with once. The keys of other causes hold the follow-up's number, so that one
    which a fix didn't cure comes up again.
    """

    def __init__(self, api: Api, repo_path: str, task: Task, pull: Json) -> None:
        assert task.delivery.pull_request is not None
        self._api, self._repo, self._pull = api, repo_path, pull
        self._round, self._handled = task.follow_ups, task.delivery.pull_request.handled
        self._commit = f"{repo_path}/commits/{pull['head']['sha']}"
        self.ci_running = False
        self.unseen: list[str] = []
        """What the token was not allowed to look at."""
        self.causes: list[Cause] = []
        looks = {"checks": self._check_runs, "statuses": self._statuses, "reviews": self._reviews}
        for name, look in {"conflicts": self._conflict, **looks}.items():
            try:
                self.causes += [cause for cause in look() if cause.key not in self._handled]
            except Refused:
                self.unseen.append(name)
        del self.causes[MOST_CAUSES:]

    @property
    def summary(self) -> str:
        return clean(" ".join(dict.fromkeys(cause.summary for cause in self.causes)))

    def evidence(self) -> str:
        room = LONGEST_EVIDENCE // max(len(self.causes), 1)
        return "\n\n".join(clean(cause.evidence(room)) for cause in self.causes)

    def _conflict(self) -> Iterator[Cause]:
        if self._pull["mergeable"] is False:  # None while GitHub is working it out
            text = f"It conflicts with {self._pull['base']['ref']}."
            yield Cause(f"conflict:{self._round}", text, lambda room: text)

    def _check_runs(self) -> Iterator[Cause]:
        for run in self._api.paged(f"{self._commit}/check-runs", "check_runs"):
            self.ci_running |= run["status"] in ("queued", "in_progress")
            if run["conclusion"] in FAILED:
                summary = f"CI failed: {one_line(run['name'], 60)}."
                yield Cause(f"check:{run['id']}:{self._round}", summary, partial(self._run_output, run))

    def _run_output(self, run: Json, room: int) -> str:
        log = ""
        if (run["app"] or {}).get("slug") == "github-actions":  # there, a check run's id is its job's
            with contextlib.suppress(Refused):
                log = _LOG_NOISE.sub("", self._api.download(f"{self._repo}/actions/jobs/{run['id']}/logs"))
        if errors := list(re.finditer(r"^##\[error\].*", log, re.MULTILINE)):  # clean-up steps follow
            log = log[: errors[-1].end()]
        told = "\n".join(filter(None, (run["output"][part] for part in ("title", "summary", "text"))))
        text = clean(log)[-room:] or clean(told)[:room] or "No output could be had."
        return tagged(f"Check: {one_line(run['name'])}\n{text}", "ci_output")

    def _statuses(self) -> Iterator[Cause]:
        for status in self._api.paged(f"{self._commit}/status", "statuses"):
            if status["state"] in ("failure", "error"):
                summary = f"CI failed: {one_line(status['context'], 60)}."
                yield Cause(f"status:{status['id']}:{self._round}", summary, partial(_status_output, status))

    def _reviews(self) -> Iterator[Cause]:
        standing: list[Json] = []
        for review in self._api.paged(f"{self._repo}/pulls/{self._pull['number']}/reviews"):
            if review["user"] and review["state"] == "APPROVED":
                standing = [r for r in standing if r["user"]["login"] != review["user"]["login"]]
            elif review["user"] and review["state"] in ("CHANGES_REQUESTED", "COMMENTED"):
                standing.append(review)
        for review in standing:
            key, login = f"review:{review['id']}", review["user"]["login"]
            if key not in self._handled and self._may_write(login):
                did = "asked for changes" if review["state"] == "CHANGES_REQUESTED" else "left comments"
                yield Cause(key, f"{login} {did}.", partial(self._review_text, review))

    def _may_write(self, login: str) -> bool:
        """`author_association` wouldn't do: a MEMBER or a COLLABORATOR may only be able to read."""
        try:
            rights = self._api.get(f"{self._repo}/collaborators/{quote(login, safe='')}/permission")
        except Refused as error:
            if error.status != 404:
                raise
            return False
        return rights["permission"] in ("admin", "write")

    def _review_text(self, review: Json, room: int) -> str:
        path = f"{self._repo}/pulls/{self._pull['number']}/reviews/{review['id']}/comments"
        parts = [f"By {review['user']['login']}:", review["body"]]
        for comment in self._api.paged(path):
            lines = "\n".join(comment["diff_hunk"].splitlines()[-4:])
            parts.append(f"On {comment['path']}, at:\n{lines}\n\n{comment['body']}")
        text = clean("\n\n".join(filter(None, parts)))
        return tagged(text[:room] + "\n[The rest is cut off.]" * (len(text) > room), "review")


def _status_output(status: Json, room: int) -> str:
    lines = (f"Check: {status['context']}", status["description"], status["target_url"])
    return tagged(clean("\n".join(filter(None, lines)))[:room], "ci_output")
