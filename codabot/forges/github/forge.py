"""The Forge interface, over GitHub's REST API."""

from urllib.parse import quote, urlsplit

from codabot.forges.forge import (
    CiCheck,
    CiResults,
    LineComment,
    MergeRules,
    Method,
    RemotePullRequest,
    RemoteReview,
    ReviewState,
)
from codabot.forges.github import ci
from codabot.forges.github.api import GitHubApi
from codabot.forges.github.merging import DEQUEUE, MARK_READY, Merging
from codabot.forges.remote import Remote
from codabot.forges.rest import plain_log
from codabot.net.errors import ApiRefused
from codabot.tasks.basics import Json

REVIEW_STATES: dict[str, ReviewState] = {
    "APPROVED": "approved",
    "CHANGES_REQUESTED": "changes_requested",
    "COMMENTED": "commented",
}


class GitHub:
    name = "GitHub"

    def __init__(self, api_url: str) -> None:
        self.api = GitHubApi(api_url)
        self._merging = Merging(self.api)
        url = urlsplit(api_url)
        self._port = url.port
        self.site = f"{url.scheme}://{url.netloc if url.path else url.netloc.removeprefix('api.')}"

    def hosts(self, remote: Remote) -> bool:
        return remote.is_at(self.api.git_host, self._port) and remote.path.count("/") == 1

    def check(self, repo: str) -> str:
        with self.api.reading():
            return str(self.api.get(f"repos/{repo}")["full_name"])

    def get(self, repo: str, number: int) -> RemotePullRequest:
        with self.api.reading():
            return _pull_request(self.api.get(f"repos/{repo}/pulls/{number}"))

    def find(self, repo: str, branch: str, fork: str = "") -> RemotePullRequest | None:
        with self.api.reading():
            owner = self._owner(fork or repo)
            found = self.api.paged(f"repos/{repo}/pulls", head=f"{owner}:{branch}", state="all")
            return max(map(_pull_request, found), key=lambda p: (p.state == "open", p.number), default=None)

    def open_draft(
        self, repo: str, branch: str, base: str, title: str, body: str, fork: str = ""
    ) -> RemotePullRequest:
        wanted = {"title": title, "head": branch, "base": base, "body": body, "draft": True}
        with self.api.reading():
            if fork:
                wanted |= {"head": f"{self._owner(fork)}:{branch}", "head_repo": fork}
            try:
                return _pull_request(self.api.write("POST", f"repos/{repo}/pulls", wanted))
            except ApiRefused as error:
                if "draft pull requests are not supported" not in error.cause.lower():
                    raise
            return _pull_request(self.api.write("POST", f"repos/{repo}/pulls", wanted | {"draft": False}))

    def describe(self, repo: str, number: int, body: str) -> None:
        with self.api.reading():
            self.api.write("PATCH", f"repos/{repo}/pulls/{number}", {"body": body})

    def retarget(self, repo: str, number: int, base: str) -> None:
        with self.api.reading():
            self.api.write("PATCH", f"repos/{repo}/pulls/{number}", {"base": base})

    def mark_ready(self, repo: str, pull: RemotePullRequest) -> None:
        with self.api.reading():
            self._merging.change(MARK_READY, pull)

    def ci_results(self, repo: str, commit: str) -> CiResults:
        results = CiResults([])
        for kind, read in (("checks", ci.check_runs), ("statuses", ci.statuses)):
            try:
                with self.api.reading(), self.api.remembering_refusals():
                    results.checks.extend(read(self.api, repo, commit))
            except ApiRefused:
                results.unseen.append(kind)
        return results

    def ci_log(self, repo: str, check: CiCheck) -> str:
        if check.log_id is None:
            return ""
        try:
            return plain_log(self.api.download(f"repos/{repo}/actions/jobs/{check.log_id}/logs"))
        except ApiRefused:
            return ""

    def reviews(self, repo: str, number: int) -> list[RemoteReview]:
        with self.api.reading():
            return [
                RemoteReview(str(r["id"]), r["user"]["login"], REVIEW_STATES[r["state"]], r["body"] or "")
                for r in self.api.paged(f"repos/{repo}/pulls/{number}/reviews")
                if r["user"] and r["state"] in REVIEW_STATES
            ]

    def line_comments(self, repo: str, number: int, review: RemoteReview) -> list[LineComment]:
        with self.api.reading():
            comments = self.api.paged(f"repos/{repo}/pulls/{number}/reviews/{review.id}/comments")
            return [LineComment(c["path"], c["diff_hunk"], c["body"]) for c in comments]

    def may_write(self, repo: str, user: str, *, for_certain: bool = False) -> bool:
        """`author_association` can't tell: a MEMBER or a COLLABORATOR may only be able to read."""
        try:
            with self.api.reading(), self.api.remembering_refusals():
                rights = self.api.get(f"repos/{repo}/collaborators/{quote(user, safe='')}/permission")
                return rights["permission"] in ("admin", "maintain", "write", "push")
        except ApiRefused as error:
            if error.status != 404:
                raise
            return False

    def merge_rules(self, repo: str, pull: RemotePullRequest) -> MergeRules:
        with self.api.reading():
            return self._merging.rules(repo, pull)

    def merge(self, repo: str, pull: RemotePullRequest, method: Method, title: str, message: str) -> None:
        with self.api.reading():
            self._merging.merge(repo, pull, method, title, message)

    def enqueue(self, repo: str, pull: RemotePullRequest) -> None:
        with self.api.reading():
            self._merging.enqueue(pull)

    def dequeue(self, repo: str, pull: RemotePullRequest) -> None:
        with self.api.reading():
            self._merging.change(DEQUEUE, pull)

    def close(self) -> None:
        self.api.close()

    def _owner(self, repo: str) -> str:
        """It is asked for, since the repo may have been moved."""
        return str(self.api.get(f"repos/{repo}")["owner"]["login"])


def _pull_request(pull: Json) -> RemotePullRequest:
    mergeable = pull.get("mergeable")  # lists leave it out
    return RemotePullRequest(
        number=pull["number"],
        url=pull["html_url"],
        state="merged" if pull["merged_at"] else pull["state"],
        body=pull["body"] or "",
        base=pull["base"]["ref"],
        head=pull["head"]["sha"],
        head_ref=f"refs/pull/{pull['number']}/head",
        conflicts=None if mergeable is None else not mergeable,
        title=pull["title"],
        draft=pull.get("draft", False),
        merged_as=(pull["merged_at"] and pull.get("merge_commit_sha")) or "",
        node_id=pull["node_id"],
    )
