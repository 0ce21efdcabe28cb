"""The Forge interface, over the API that Gitea and Forgejo share."""

import re
from itertools import islice
from urllib.parse import quote, urlsplit

from codabot.forges.forge import (
    CheckState,
    CiCheck,
    CiResults,
    LineComment,
    MergeRules,
    Method,
    NotYet,
    RemotePullRequest,
    RemoteReview,
    ReviewState,
)
from codabot.forges.gitea.api import PAGE, GiteaApi
from codabot.forges.remote import Remote
from codabot.forges.rest import plain_log
from codabot.net.errors import ApiRefused
from codabot.tasks.basics import Json

CHECK_STATES: dict[str, CheckState] = {
    "pending": "pending",
    "success": "passed",
    "failure": "failed",
    "error": "failed",
    "warning": "failed",
}
"""Gitea doesn't merge over a warning. Any other state counts as skipped."""
REVIEW_STATES: dict[str, ReviewState] = {
    "APPROVED": "approved",
    "REQUEST_CHANGES": "changes_requested",
    "COMMENT": "commented",
}
METHODS: dict[Method, str] = {
    "squash": "allow_squash_merge",
    "merge": "allow_merge_commits",
    "rebase": "allow_rebase",
    "rebase-merge": "allow_rebase_explicit",
    "fast-forward-only": "allow_fast_forward_only_merge",
}
_DRAFT = re.compile(r"^(\s*(WIP:|\[WIP\]))+\s*", re.IGNORECASE)
_ACTIONS_JOB = re.compile(r"/actions/runs/\d+/jobs/\d+$")
_FOR_GOOD = re.compile(r"not allowed(?! to merge \[reason:)|sign", re.IGNORECASE)
"""Among the reasons for a 405, those that waiting doesn't fix.

Forgejo says "not allowed to merge [reason: …]" for a protection rule that is not met yet.
"""


class Gitea:
    name = "Gitea"

    def __init__(self, url: str) -> None:
        self.site = url
        self.api = GiteaApi(url)

    def hosts(self, remote: Remote) -> bool:
        """Under a path such as /git, Gitea's web addresses have that path, and its SSH addresses don't."""
        site = urlsplit(self.site)
        folder = f"/{remote.path}".rsplit("/", 2)[0]
        return remote.is_at(str(site.hostname), site.port) and folder == (site.path if remote.by_web else "")

    def check(self, repo: str) -> str:
        with self.api.reading():
            return str(self.api.get(f"repos/{repo}")["full_name"])

    def get(self, repo: str, number: int) -> RemotePullRequest:
        with self.api.reading():
            return _pull_request(self.api.get(f"repos/{repo}/pulls/{number}"))

    def find(self, repo: str, branch: str, fork: str = "") -> RemotePullRequest | None:
        """Gitea can't filter by branch. Of the closed ones, only the latest are looked through."""
        with self.api.reading():
            source = self.api.get(f"repos/{fork or repo}")["id"]
            for state, most in (("open", None), ("closed", PAGE)):
                pulls = self.api.paged(f"repos/{repo}/pulls", state=state, sort="recentupdate")
                for pull in islice(pulls, most):
                    if (pull["head"]["repo_id"], pull["head"]["label"]) == (source, branch):
                        return _pull_request(pull)
        return None

    def open_draft(
        self, repo: str, branch: str, base: str, title: str, body: str, fork: str = ""
    ) -> RemotePullRequest:
        with self.api.reading():
            head = f"{self.check(fork).partition('/')[0]}:{branch}" if fork else branch
            wanted = {"title": f"WIP: {title}", "head": head, "base": base, "body": body}
            return _pull_request(self.api.write("POST", f"repos/{repo}/pulls", wanted))

    def describe(self, repo: str, number: int, body: str) -> None:
        self._edit(repo, number, body=body)

    def retarget(self, repo: str, number: int, base: str) -> None:
        self._edit(repo, number, base=base)

    def mark_ready(self, repo: str, pull: RemotePullRequest) -> None:
        if (title := _DRAFT.sub("", pull.title)) == pull.title:
            raise ApiRefused("Its title marks it as work in progress.", "Take that mark off on Gitea.")
        self._edit(repo, pull.number, title=title)

    def ci_results(self, repo: str, commit: str) -> CiResults:
        try:
            with self.api.reading():
                statuses = self.api.paged(f"repos/{repo}/commits/{commit}/status", "statuses")
                return CiResults([_status(status) for status in sorted(statuses, key=lambda s: s["id"])])
        except ApiRefused:
            return CiResults([], ["statuses"])

    def ci_log(self, repo: str, check: CiCheck) -> str:
        """A status names only its job's page, by which the job is found. That takes Gitea 1.25."""
        if check.log_id is None:
            return ""
        try:
            with self.api.reading():
                for job in self.api.paged(f"repos/{repo}/actions/jobs", "jobs", status="failure"):
                    if job["html_url"].endswith(check.log_id):
                        return plain_log(self.api.tail(f"repos/{repo}/actions/jobs/{job['id']}/logs"))
        except ApiRefused:
            pass
        return ""

    def reviews(self, repo: str, number: int) -> list[RemoteReview]:
        with self.api.reading():
            return [
                RemoteReview(str(r["id"]), r["user"]["login"], REVIEW_STATES[r["state"]], r["body"] or "")
                for r in self._reviews(repo, number)
            ]

    def line_comments(self, repo: str, number: int, review: RemoteReview) -> list[LineComment]:
        with self.api.reading():
            comments = self.api.get(f"repos/{repo}/pulls/{number}/reviews/{review.id}/comments")
            ordered = sorted(comments or [], key=lambda comment: comment["id"])
            return [LineComment(c["path"], c["diff_hunk"], c["body"]) for c in ordered]

    def may_write(self, repo: str, user: str, *, for_certain: bool = False) -> bool:
        """Only a repo's admin may ask for another's rights. Anyone else goes by who can be assigned.

        That is a guess: the members of a team that may only read pull requests can be assigned too.
        """
        with self.api.reading():
            try:
                rights = self.api.get(f"repos/{repo}/collaborators/{quote(user, safe='')}/permission")
            except ApiRefused as error:
                if error.status == 404:
                    return False
                if error.status != 403 or for_certain:
                    raise
                return any(one["login"] == user for one in self.api.get(f"repos/{repo}/assignees"))
            return rights["permission"] in ("owner", "admin", "write")

    def merge_rules(self, repo: str, pull: RemotePullRequest) -> MergeRules:
        with self.api.reading():
            settings = self.api.get(f"repos/{repo}")
            base = self.api.get(f"repos/{repo}/branches/{quote(pull.base)}")
            reviews = self._reviews(repo, pull.number)
            approvers = {r["user"]["login"] for r in reviews if r["state"] == "APPROVED" and r["official"]}
            methods = [method for method, setting in METHODS.items() if settings.get(setting)]
            return MergeRules(
                methods=sorted(methods, key=lambda method: method != settings.get("default_merge_style")),
                checks=(base["status_check_contexts"] or ["*"]) if base["enable_status_check"] else [],
                approvals_missing=max(base["required_approvals"] - len(approvers), 0),
            )

    def merge(self, repo: str, pull: RemotePullRequest, method: Method, title: str, message: str) -> None:
        """Without `force_merge`, Gitea holds an admin to the base's protection too."""
        wanted = {"Do": method, "head_commit_id": pull.head}
        wanted |= {"MergeTitleField": title, "MergeMessageField": message}
        try:
            with self.api.reading():
                self.api.write("POST", f"repos/{repo}/pulls/{pull.number}/merge", wanted)
        except ApiRefused as error:
            if error.status == 409 or (error.status == 405 and not _FOR_GOOD.search(error.cause)):
                raise NotYet(error.cause) from None
            if "user not allowed" in error.cause.lower():
                fix = f"Let the user of GITEA_TOKEN merge into {pull.base}, or merge it there."
                raise ApiRefused(error.cause, fix, error.status) from None
            raise

    def enqueue(self, repo: str, pull: RemotePullRequest) -> None:
        raise ApiRefused("Gitea has no merge queue.")

    def dequeue(self, repo: str, pull: RemotePullRequest) -> None:
        raise ApiRefused("Gitea has no merge queue.")

    def close(self) -> None:
        self.api.close()

    def _edit(self, repo: str, number: int, **changes: str) -> None:
        with self.api.reading():
            self.api.write("PATCH", f"repos/{repo}/pulls/{number}", changes)

    def _reviews(self, repo: str, number: int) -> list[Json]:
        """Gitea itself dismisses a person's approval or request for changes once they give another."""
        found = self.api.paged(f"repos/{repo}/pulls/{number}/reviews")
        return [r for r in found if r["user"] and r["state"] in REVIEW_STATES and not r["dismissed"]]


def _pull_request(pull: Json) -> RemotePullRequest:
    """`mergeable` is also false for a draft, and while Gitea is checking, so it never shows a conflict."""
    return RemotePullRequest(
        number=pull["number"],
        url=pull["html_url"],
        state="merged" if pull["merged"] else pull["state"],
        body=pull["body"] or "",
        base=pull["base"]["ref"],
        head=pull["head"]["sha"],
        head_ref=f"refs/pull/{pull['number']}/head",
        conflicts=False if pull["mergeable"] else None,
        title=pull["title"],
        draft=bool(pull.get("draft") or _DRAFT.match(pull["title"])),
        merged_as=(pull["merged"] and pull["merge_commit_sha"]) or "",
        base_tip=pull["base"]["sha"],
    )


def _status(status: Json) -> CiCheck:
    job = _ACTIONS_JOB.search(status["target_url"] or "")
    state = CHECK_STATES.get(status["status"], "skipped")
    return CiCheck(
        f"status:{status['id']}",
        status["context"],
        "running" if job and state == "pending" else state,
        "\n".join(filter(None, (status["description"], status["target_url"]))),
        job[0] if job else None,
    )
