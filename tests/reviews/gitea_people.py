"""What people do on a real Gitea, and what they see there."""

import itertools

from tests.support.gitea import REPO
from tests.support.waiting import until


class OnGitea:
    def __init__(self, gitea):
        self.server, self.api, self.url, self.calls = gitea, gitea.api, gitea.url, gitea.calls
        self._sources = {}

    def propose(self, files, author="writer", fork_of=None, body="It should add."):
        """Open a pull request, from the fork of `fork_of` or else from a branch. Returns its number."""
        branch = f"change-{len(self._sources)}"
        repo = self.server.fork(fork_of) if fork_of else "acme/calc"
        self.server.commit(branch, files, fork_of or author, repo)
        number = self.server.open(f"{fork_of}:{branch}" if fork_of else branch, author, "Make it add", body)
        self._sources[number] = branch, fork_of or author, repo
        return number

    def push(self, number, files):
        branch, user, repo = self._sources[number]
        head = self.server.commit(branch, files, user, repo)
        until(lambda: self.server.git("rev-parse", f"refs/pull/{number}/head") == head, "Gitea's ref to move")
        return head

    def link(self, number):
        return self.api("GET", f"{REPO}/issues/{number}")["html_url"]

    def issue(self, title, body):
        return self.api("POST", f"{REPO}/issues", "reader", title=title, body=body)["number"]

    def comment(self, number, user, body):
        self.api("POST", f"{REPO}/issues/{number}/comments", user, body=body)

    def approve(self, number, user):
        self.api("POST", f"{REPO}/pulls/{number}/reviews", user, event="APPROVED")

    def close(self, number):
        self.api("PATCH", f"{REPO}/issues/{number}", state="closed")

    def begin_review(self, number, body):
        """codabot's own user writes a line comment, and doesn't submit it."""
        line = {"path": "calc.py", "new_position": 2, "body": body}
        self.api("POST", f"{REPO}/pulls/{number}/reviews", event="PENDING", body=body, comments=[line])

    def description(self, number):
        return self.server.pull(number)["body"]

    def reviews(self, number):
        """Each submitted review, as its state, its body, and its comments by path and line."""
        found = []
        for page in itertools.count(1):
            if not (more := self.api("GET", f"{REPO}/pulls/{number}/reviews?page={page}")):
                break
            found += more
        return [
            (r["state"].replace("COMMENT", "COMMENTED"), r["body"], self._comments(number, r))
            for r in found
            if r["state"] != "PENDING"
        ]

    def _comments(self, number, review):
        comments = self.api("GET", f"{REPO}/pulls/{number}/reviews/{review['id']}/comments")
        return sorted(
            (c["path"], c["position"], c["diff_hunk"].splitlines()[-1], c["body"]) for c in comments
        )
