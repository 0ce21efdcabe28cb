"""Pushes a finished task's branch, opens its one pull request, and acts on what becomes of that."""

import contextlib
from dataclasses import replace
from functools import cached_property

from codabot.github import description
from codabot.github.api import Api, Refused, Unavailable
from codabot.github.remote import Remote, remote_of
from codabot.github.troubles import Inspection
from codabot.loop.answers import clean
from codabot.loop.driver import driving
from codabot.loop.repo import Repo
from codabot.service import cleanup
from codabot.service.decisions import TaskActions
from codabot.service.service import Service
from codabot.tasks import events
from codabot.tasks.basics import CODABOT, Json
from codabot.tasks.errors import CodaError, Stale
from codabot.tasks.records import PullRequest
from codabot.tasks.task import Task


def is_unshipped(task: Task) -> bool:
    shipped = task.delivery.pull_request.head if task.delivery.pull_request else ""
    return (
        task.delivery.ship
        and not task.delivery.merged
        and task.change is not None
        and task.change.head != shipped
    )


class Shipment:
    """One completed task. Every step may be taken again, so a crash anywhere costs only a repeat."""

    def __init__(self, service: Service, api: Api, repo: Repo, task: Task) -> None:
        self._service, self._api, self._repo, self._git = service, api, repo, repo.git
        self._seconds = service.settings.time_limits.git.total_seconds()
        self.task = task

    @property
    def request(self) -> PullRequest:
        return self.task.delivery.pull_request or PullRequest("", "")

    @cached_property
    def _remote(self) -> Remote | None:
        return remote_of(self._git, self._api.url)

    @property
    def _path(self) -> str:
        if self._remote is None or not self._remote.on_github:
            raise Unavailable(f"{self._repo.name}'s remote is not on GitHub.", "Check `github.api_url`.")
        return f"repos/{self._remote.path}"

    def ship(self) -> None:
        """A failure that takes a person to mend is put on the task, and raised as well."""
        with driving(self._repo, self.task.id), self._api.reading():  # no follow-up may amend what is pushed
            if self._repo.tasks.get(self.task.id).state_position != self.task.state_position:
                raise Stale(f"{self.task.id} has moved on.")
            try:
                self._ship()
            except (Unavailable, Stale):
                raise
            except CodaError as error:
                trouble = clean(f"Not shipped yet. {error}")
                self._record(replace(self.request.untroubled(), trouble=trouble))
                raise

    def follow(self) -> list[str]:
        """Returns what the token may not look at."""
        with self._api.reading():
            pull = self._pull()
            if pull["merged_at"]:
                self._close(pull)
            elif pull["state"] == "closed":
                self._record(replace(self.request.untroubled(), state="closed"))
            elif not self.task.delivery.merged and not self._lags(pull["head"]["sha"]):
                inspection = Inspection(self._api, self._path, self.task, pull)
                self._weigh(inspection, pull)
                return inspection.unseen
        return []

    def _pull(self) -> Json:
        return dict(self._api.get(f"{self._path}/pulls/{self.request.number}"))

    def _ship(self) -> None:
        task, remote = self.task, self._remote
        assert task.change is not None
        pull = self._pull() if self.request.number else None
        if pull and pull["merged_at"]:
            self._close(pull)
            return
        if not self._push(task.change.head):
            text = f"Someone else pushed to {task.branch} meanwhile, and their commits must be merged in."
            if (key := f"diverged:{task.follow_ups}") not in self.request.handled:
                self._offer(replace(self.request, trouble=text, trouble_detail=text, causes=[key]))
            return
        url = self.request.url or (remote.link(task.base_branch, task.branch) if remote else "")
        if pull is None and remote and remote.on_github:
            try:
                pull = self._open()
            except Refused:
                self._record(replace(self.request, url=url))
                raise
        shipped = replace(self.request.untroubled(), url=url, head=task.change.head)
        if pull:
            if (body := description.refreshed(task, pull["body"] or "")) != (pull["body"] or ""):
                with contextlib.suppress(Refused):  # the commits are there, which is what matters
                    self._api.send("PATCH", f"{self._path}/pulls/{pull['number']}", {"body": body})
            shipped = replace(shipped, url=pull["html_url"], number=pull["number"])
        self._record(shipped)

    def _push(self, head: str) -> bool:
        """Never by force. False if the remote's branch has commits that this one lacks."""
        git, task = self._git, self.task
        if not git.fetch(task.branch, self._seconds):
            raise CodaError(f"`git fetch {git.remote}` fails.", "See that it works here with no prompt.")
        pushed = git.remote_tip(task.branch)
        if pushed and git.contains(pushed, head):
            return True
        if pushed and not git.contains(head, pushed):
            return False
        if pushed is None and git.remote:
            self._require_public_base()
        git.push(head, f"refs/heads/{task.branch}", self._seconds)
        return True

    def _require_public_base(self) -> None:
        git, base = self._git, self.task.base_branch
        git.fetch(base, self._seconds)
        own_branch = self.task.from_branch or git.remote_tip(base) is None
        holders = (
            "for-each-ref",
            "--count=1",
            "--contains",
            self.task.base_sha,
            f"refs/remotes/{git.remote}/",
        )
        if own_branch and not git.git(*holders):
            raise CodaError(f"It builds on commits of {base} that you haven't pushed.", f"Push {base} first.")

    def _open(self) -> Json:
        """The branch's pull request. It is looked for first, since an earlier reply may have been lost."""
        task, owner = self.task, self._api.get(self._path)["owner"]["login"]
        found = list(self._api.paged(f"{self._path}/pulls", head=f"{owner}:{task.branch}", state="all"))
        if found:
            return max(found, key=lambda pull: (pull["state"] == "open", pull["number"]))
        wanted = {"title": description.title(task), "head": task.branch, "base": task.base_branch}
        body = description.body(task, description.template(self._git, task.base_sha))
        return dict(self._api.send("POST", f"{self._path}/pulls", wanted | {"body": body, "draft": True}))

    def _lags(self, sha: str) -> bool:
        """For a moment after a push, GitHub still tells of the commit before."""
        return sha != self.request.head and self._git.contains(self.request.head, sha)

    def _weigh(self, inspection: Inspection, pull: Json) -> None:
        keys, known = [cause.key for cause in inspection.causes], self.request
        if pull["mergeable"] is None and known.in_conflict:
            return
        if (
            keys and inspection.ci_running and self._fixes_itself
        ):  # a round should get all of a run's failures
            return
        detail = known.trouble_detail if keys == known.causes else inspection.evidence()
        self._offer(
            replace(known, state="open", trouble=inspection.summary, trouble_detail=detail, causes=keys)
        )

    @property
    def _fixes_itself(self) -> bool:
        return self.request.auto_rounds < self._repo.settings.auto_fix_rounds

    def _offer(self, request: PullRequest) -> None:
        if request.causes and self._fixes_itself:
            TaskActions(self._service, CODABOT, self._repo, self.task).fix_by_setting(request)
        else:
            self._record(request)

    def _close(self, pull: Json) -> None:
        """The local branch goes only if all of it was merged."""
        task, tip, merged = self.task, self._git.tip(self.task.branch), pull["head"]["sha"]
        if tip and tip != merged and self._git.resolve(f"{merged}^{{commit}}") is None:
            with contextlib.suppress(CodaError):  # a person's last commits; the branch may be gone by now
                ref = f"refs/pull/{pull['number']}/head"
                options = ("--quiet", "--no-tags", "--no-write-fetch-head")
                self._git.git("fetch", *options, str(self._git.remote), ref, seconds=self._seconds)
        whole = tip is None or self._git.contains(merged, tip)
        cleanup.mark_merged(self._repo, task)
        if tip and whole and not self._git.checkouts_of(task.branch):
            cleanup.delete_branch(self._repo, task)
        self._record(replace(self.request.untroubled(), state="merged"))
        if not whole:
            text = f"{task.branch} has commits that the merged pull request lacks, so it is kept."
            self._repo.tasks.append(task.id, events.Notice(text=text), CODABOT)

    def _record(self, request: PullRequest) -> None:
        def as_seen(now: Task) -> None:
            if (now.state_position, now.delivery.pull_request) != (
                self.task.state_position,
                self.task.delivery.pull_request,
            ):
                raise Stale(f"{now.id} has moved on.")

        if request != self.task.delivery.pull_request:
            self.task = self._repo.tasks.append(
                self.task.id, events.PullRequestChanged(pull_request=request), CODABOT, as_seen
            )
