"""The same as `OnGitea`, for the GitHub stand-in. It adds the routes for issues, comments and new reviews."""

import itertools
import json
import re

from codabot.demo.loopback import Response
from codabot.tasks.basics import utcnow
from tests.forges.fake_github import Failure


def now():
    return f"{utcnow():%Y-%m-%dT%H:%M:%SZ}"


def user(login):
    return {"login": login, "id": 7, "type": "Bot" if login.endswith("[bot]") else "User"}


class OnGitHub:
    def __init__(self, github):
        self.server, self.url, self.calls = github, github.url, github.calls
        self._issues, self._comments, self._branches = {}, {}, {}
        self._ids = itertools.count(500)
        github.routes |= {
            r"GET /issues/(\d+)": lambda request, number: Response.json(self._topic(int(number))),
            r"GET /issues/(\d+)/comments": self._list_comments,
            r"GET /pulls/(\d+)": self._get_pull,
            r"POST /pulls/(\d+)/reviews": self._create_review,
        }

    def propose(self, files, author="writer", fork_of=None, body="It should add."):
        """A fork's commits can be had only from `refs/pull/N/head`."""
        number = len(self.server.pulls) + 1
        self._branches[number] = branch = f"change-{number}"
        own = {"id": 1, "owner": {"login": "acme"}}
        source = {"id": 2, "owner": {"login": fork_of}} if fork_of else own
        pull = {"number": number, "title": "Make it add", "body": body, "state": "open", "draft": False}
        pull |= {"html_url": f"{self.url}/acme/calc/pull/{number}", "user": user(author), "merged_at": None}
        pull |= {"head": {"ref": branch, "repo": source}, "base": {"ref": "main", "repo": own}}
        self.server.pulls.append(pull)
        self.push(number, files)
        return number

    def push(self, number, files):
        source, branch = self.server.pulls[number - 1]["head"], self._branches[number]
        head = self.server.commit(branch, files)
        self.server.git("update-ref", f"refs/pull/{number}/head", head)
        if source["repo"]["id"] != 1:
            source["sha"] = head
            self.server.git("branch", "-D", branch)
        return head

    def link(self, number):
        return self._topic(number)["html_url"]

    def issue(self, title, body):
        number = next(self._ids)
        issue = {
            "number": number,
            "title": title,
            "body": body or None,
            "state": "open",
            "user": user("reader"),
        }
        self._issues[number] = issue | {"html_url": f"{self.url}/acme/calc/issues/{number}"}
        return number

    def comment(self, number, login, body):
        comment = {"id": next(self._ids), "user": user(login), "body": body, "created_at": now()}
        self._comments.setdefault(number, []).append(comment)

    def approve(self, number, login):
        self.server.review(login, "APPROVED", number=number)["submitted_at"] = now()

    def close(self, number):
        (self._issues.get(number) or self.server.pulls[number - 1])["state"] = "closed"

    def begin_review(self, number, body):
        self.server.review("maintainer", "PENDING", "", body, number=number)

    def description(self, number):
        return self.server.pulls[number - 1]["body"]

    def reviews(self, number):
        def comments(review):
            given = self.server.comments[review["id"]]
            return sorted((c["path"], c["line"], c["diff_hunk"], c["body"]) for c in given)

        submitted = [r for r in self.server.reviews.get(number, []) if r["state"] != "PENDING"]
        return [(review["state"], review["body"], comments(review)) for review in submitted]

    # The API

    def _topic(self, number):
        if number in self._issues:
            return self._issues[number]
        pull = self._pull(number)
        shared = {key: pull[key] for key in ("number", "title", "body", "state", "user", "html_url")}
        return shared | {"pull_request": {"html_url": pull["html_url"]}}

    def _pull(self, number):
        if not 0 < int(number) <= len(self.server.pulls):
            raise Failure(404, "Not Found")
        return self.server.pull(int(number))

    def _get_pull(self, request, number):
        pull = self._pull(number)
        changed = self.server.git("diff", "--numstat", f"main...{pull['head']['sha']}").splitlines()
        added, removed = (sum(int(row.split()[column]) for row in changed) for column in (0, 1))
        return Response.json(pull | {"changed_files": len(changed), "additions": added, "deletions": removed})

    def _list_comments(self, request, number):
        self._topic(int(number))
        return self.server._page(request, self._comments.get(int(number), []))

    def _create_review(self, request, number):
        """It is made whole or not at all. A comment must be on a line that the diff shows."""
        given, number = json.loads(request.body), int(number)
        if any(review["state"] == "PENDING" for review in self.server.reviews.get(number, [])):
            raise Failure(
                422, "Unprocessable Entity", "User can only have one pending review per pull request"
            )
        if len(given["body"]) > 65536:
            raise Failure(422, "Unprocessable Entity", "Body is too long (maximum is 65536 characters)")
        comments = []
        for comment in given["comments"]:
            shown = self._lines(given["commit_id"], comment["path"]) if comment["side"] == "RIGHT" else {}
            if comment["line"] not in shown:
                raise Failure(422, "Unprocessable Entity", "Line could not be resolved")
            comments.append(comment | {"diff_hunk": shown[comment["line"]]})
        states = {"COMMENT": "COMMENTED", "APPROVE": "APPROVED", "REQUEST_CHANGES": "CHANGES_REQUESTED"}
        review = self.server.review("maintainer", states[given["event"]], given["body"], number=number)
        review["html_url"] = f"{self.link(number)}#pullrequestreview-{review['id']}"
        self.server.comments[review["id"]] = comments
        return Response.json(review)

    def _lines(self, commit, path):
        """Each line of the new file that the diff shows, by its number."""
        shown, number = {}, None
        patch = self.server.git("-c", "core.quotePath=false", "diff", "-M", f"main...{commit}")
        own = next((part for part in patch.split("diff --git ") if f"\n+++ b/{path}" in part), "")
        for line in own.splitlines():
            if start := re.match(r"@@ \S+ \+(\d+)", line):
                number = itertools.count(int(start[1]))
            elif number and line.startswith((" ", "+")):
                shown[next(number)] = line
        return shown
