"""GitHub's API for one repo, on loopback, over a real bare repo.

It gives only the fields that codabot reads. `test_stand_in.py` checks them against GitHub's own descriptions.
Lists are paged with `Link`, every GET has an ETag, and a 304 costs no quota.
"""

import contextlib
import hashlib
import itertools
import json
import math
import re
import time
from urllib.parse import parse_qsl, unquote, urlencode

from codabot.demo.loopback import LoopbackServer, Response

TOKEN = "made-up-token-for-github"
PAGE = 2
"""Whatever is asked for, so that every list is paged."""
REPO = "/api/v3/repos/acme/calc"
GRAPHQL = "/api/graphql"
TIME = "2026-01-01T00:00:00Z"
METHODS = {"merge": "allow_merge_commit", "squash": "allow_squash_merge", "rebase": "allow_rebase_merge"}


class Failure(Exception):
    def __init__(self, status, message, *errors, headers=None):
        body = {"message": message, "status": str(status)} | ({"errors": list(errors)} if errors else {})
        self.response = Response.json(body, status, headers)


class FakeGitHub:
    """`fault(request)` may return a Response to give instead, or "lost": done, but with no reply.

    `routes` maps a method and a pattern for a path under the repo to its handler. The token is an admin's,
    so as on GitHub, a merge that it asks for goes past the base's protection.
    """

    def __init__(self, world):
        self.world = world
        self.bare = world.add_remote()
        self.pulls, self.calls, self.downloads = [], [], []
        self.runs, self.statuses, self.logs, self.reviews, self.comments = [], [], {}, {}, {}
        self.permissions = {"maintainer": "admin", "writer": "write", "reader": "read"}
        self.remaining, self.reset = 5000, time.time() + 3600
        self.fault = lambda request: None
        self.workflows = {}
        self.protection, self.rules, self.allowed = None, [], set(METHODS)
        self.has_queue, self.queue, self.events, self.removals = False, [], {}, {}
        self.needs_code_owner = False
        self._ids, self._merges = itertools.count(100), {}
        self._server, self.storage = LoopbackServer(self._receive), LoopbackServer(self._download)
        world.callback(self._server.stop)
        world.callback(self.storage.stop)
        self.url = self._server.url
        world.git("remote", "set-url", "origin", address := f"{self.url}/acme/calc.git")
        world.git("config", f"url.{self.bare}.insteadOf", address)
        world.settings(github={"api_url": f"{self.url}/api/v3", "poll": "0.3s"})
        world.write({".config/coda/.env": f"GITHUB_TOKEN={TOKEN}\n"}, world.home)
        self.routes = {
            "GET ": self._repo,
            "GET /pulls": self._list_pulls,
            "POST /pulls": self._create_pull,
            r"GET /pulls/(\d+)": lambda request, number: Response.json(self.pull(int(number))),
            r"PATCH /pulls/(\d+)": self._edit_pull,
            r"PUT /pulls/(\d+)/merge": self._merge_pull,
            r"GET /pulls/(\d+)/reviews": lambda r, number: self._page(r, self.reviews.get(int(number), [])),
            r"GET /pulls/\d+/reviews/(\d+)/comments": lambda r, id: self._page(r, self.comments[int(id)]),
            r"GET /issues/(\d+)/comments": lambda request, number: self._page(request, []),
            r"GET /issues/(\d+)/events": lambda r, number: self._page(r, self.events.get(int(number), [])),
            r"GET /commits/(\w+)/check-runs": self._check_runs,
            r"GET /commits/(\w+)/status": self._statuses,
            "GET /actions/runs": self._workflow_runs,
            r"GET /actions/jobs/(\d+)/logs": self._log,
            r"GET /collaborators/([^/]+)/permission": self._permission,
            r"GET /branches/([^/]+)": self._branch,
            r"GET /rules/branches/([^/]+)": lambda r, name: self._page(
                r, self.rules if name == "main" else []
            ),
        }

    # What people and CI do. A method that takes `number` acts on that pull request.

    def git(self, *arguments):
        return self.world.git(*arguments, cwd=self.bare)

    def tip(self, branch):
        if (loose := self.bare / "refs/heads" / branch).is_file():  # much quicker than asking git
            with contextlib.suppress(FileNotFoundError):
                return loose.read_text().strip()
        return self.git("for-each-ref", "--format=%(objectname)", f"refs/heads/{branch}")

    def pull(self, number=1):
        pull = self.pulls[number - 1]
        shown, mergeable, state = self._shown(pull), None, "unknown"
        if pull["state"] == "open":
            mergeable = bool(self._merged_tree(pull["base"]["ref"], shown["head"]["sha"]))
            state = self._merge_state(shown) if mergeable else "dirty"
        return {"mergeable": mergeable, "mergeable_state": state} | shown

    def commit(self, branch, files):
        """From a person's own clone. A branch that isn't there starts at main."""
        clone = self.world.folder / f"clone-{next(self._ids)}"
        if not self.tip(branch):
            self.git("branch", branch, "main")
        self.git("clone", "-q", "--branch", branch, ".", str(clone))
        sha = self.world.commit(files, "A person's commit", clone)
        self.world.git("push", "-q", cwd=clone)
        return sha

    def protect(self, checks=(), approvals=0, up_to_date=False):
        self.protection = {"checks": list(checks), "approvals": approvals, "up_to_date": up_to_date}

    def allow(self, *methods):
        self.allowed = set(methods)

    def check(self, name, conclusion, log=None, suite=1, number=1, workflow=1, **output):
        """A check run on the pull request's head. With a log, it is a job of that workflow in Actions."""
        self.workflows[suite] = workflow
        run = {"id": next(self._ids), "name": name, "head_sha": self._head(self.pulls[number - 1])}
        run |= {"status": "completed" if conclusion else "in_progress", "conclusion": conclusion}
        run |= {"app": {"slug": "github-actions" if log else "other-ci"}, "check_suite": {"id": suite}}
        self.runs.append(run | {"output": dict.fromkeys(("title", "summary", "text")) | output})
        self.logs[run["id"]] = log
        return self.runs[-1]

    def status(self, context, state, description=None, number=1):
        status = {"id": next(self._ids), "context": context, "state": state, "description": description}
        self.statuses.append((self._head(self.pulls[number - 1]), status | {"target_url": None}))

    def review(self, login, state, body="", *comments, number=1):
        review = {"id": next(self._ids), "user": {"login": login}, "state": state, "body": body}
        review |= {"author_association": "MEMBER", "submitted_at": TIME, "html_url": f"{self.url}/review"}
        self.reviews.setdefault(number, []).append(review)
        hunk = "@@ -1,2 +1,2 @@\n+    return a + b"
        self.comments[review["id"]] = [{"path": "calc.py", "diff_hunk": hunk, "body": c} for c in comments]
        return review

    def dismiss(self, review, number=1):
        review["state"] = "DISMISSED"

    def close(self, number=1):
        self.pulls[number - 1]["state"] = "closed"

    def merge(self, number=1, method="squash", message=""):
        """Merge it, delete its branch, and point the pull requests into that branch at its base."""
        pull = self.pulls[number - 1]
        head, base, branch = self._head(pull), pull["base"]["ref"], pull["head"]["ref"]
        parents = ["-p", base, "-p", head] if method == "merge" else ["-p", base]
        merged = self.git(
            "commit-tree", *parents, "-m", message or pull["title"], self._merged_tree(base, head)
        )
        self.git("update-ref", f"refs/heads/{base}", merged)
        self.git("update-ref", f"refs/pull/{number}/head", head)
        pull |= {"state": "closed", "merged_at": TIME, "merge_commit_sha": merged}
        pull["head"] = pull["head"] | {"sha": head}
        self.git("branch", "-D", branch)
        for other in self.pulls:
            if other["base"]["ref"] == branch:
                other["base"] = pull["base"]
        if number in self.queue:
            self.remove_from_queue(number, "merged")

    def remove_from_queue(self, number, reason):
        self.queue.remove(number)
        self.removals[number] = [{"reason": reason}]
        self._note(number, "removed_from_merge_queue")

    # The server

    def _receive(self, request):
        fault = self.fault(request)
        try:
            response = fault if isinstance(fault, Response) else self._answer(request)
        except Failure as failure:
            self.remaining -= 1
            response = failure.response
        self.calls.append((request, response))
        return None if fault == "lost" else response

    def _answer(self, request):
        if request.headers["Authorization"] != f"Bearer {TOKEN}":
            raise Failure(401, "Bad credentials")
        if not request.headers["User-Agent"]:
            raise Failure(403, "Please make sure your request has a User-Agent header")
        if self.remaining <= 0 and time.time() < self.reset:
            limit = {"x-ratelimit-remaining": "0", "x-ratelimit-reset": str(math.ceil(self.reset))}
            raise Failure(403, "API rate limit exceeded for user ID 1.", headers=limit)
        if (request.method, request.path) == ("POST", GRAPHQL):
            self.remaining -= 1
            return Response.json(self._graphql(**json.loads(request.body)))
        for pattern, handle in self.routes.items():
            if found := re.fullmatch(pattern.replace(" ", f" {REPO}"), f"{request.method} {request.path}"):
                return self._conditional(request, handle(request, *map(unquote, found.groups())))
        raise Failure(404, "Not Found")

    def _conditional(self, request, response):
        etag = f'W/"{hashlib.sha256(response.body).hexdigest()}"'
        if request.method == "GET" and request.headers["If-None-Match"] == etag:
            return Response(status=304, headers={"ETag": etag})
        self.remaining -= 1
        headers = {"ETag": etag, "x-ratelimit-remaining": str(self.remaining)}
        return Response(response.body, response.status, response.headers | headers)

    def _page(self, request, items, key=None):
        query = dict(parse_qsl(request.query))
        page = int(query.get("page", 1))
        shown = items[(page - 1) * PAGE : page * PAGE]
        link = {"Link": f'<{self.url}{request.path}?{urlencode(query | {"page": page + 1})}>; rel="next"'}
        body = {"total_count": len(items), key: shown} if key else shown
        return Response.json(body, headers=link if page * PAGE < len(items) else {})

    # The repo

    def _repo(self, request):
        allowed = {setting: method in self.allowed for method, setting in METHODS.items()}
        return Response.json({"full_name": "acme/calc", "owner": {"login": "acme"}} | allowed)

    def _branch(self, request, name):
        if not self.tip(name):
            raise Failure(404, "Branch not found")
        rule = self.protection if name == "main" else None
        checks = {"required_status_checks": {"contexts": rule["checks"] if rule else []}}
        return Response.json({"name": name, "protected": bool(rule), "protection": checks})

    def _permission(self, request, login):
        if login not in self.permissions:
            raise Failure(404, f"{login} is not a user")
        return Response.json({"permission": self.permissions[login]})

    # Pull requests

    def _head(self, pull):
        return pull["head"].get("sha") or self.tip(pull["head"]["ref"])

    def _shown(self, pull):
        return pull | {"head": pull["head"] | {"sha": self._head(pull)}}

    def _merged_tree(self, base, head):
        if (pair := (self.tip(base), head)) not in self._merges:
            try:
                self._merges[pair] = self.git("merge-tree", "--write-tree", *pair)
            except AssertionError:
                self._merges[pair] = None
        return self._merges[pair]

    def _list_pulls(self, request):
        query = dict(parse_qsl(request.query))
        pulls = [pull for pull in self.pulls if query.get("state", "open") in ("all", pull["state"])]
        if ":" in query.get("head", ""):  # without the owner, GitHub ignores the filter
            pulls = [pull for pull in pulls if query["head"] == f"acme:{pull['head']['ref']}"]
        return self._page(request, [self._shown(pull) for pull in reversed(pulls)])

    def _create_pull(self, request):
        """GitHub refuses a second open pull request for a branch, but not one after a closed one."""
        given, error = json.loads(request.body), {"resource": "PullRequest", "code": "invalid"}
        given["head"] = given["head"].removeprefix("acme:")
        for field in ("head", "base"):
            if not self.tip(given[field]):
                raise Failure(422, "Validation Failed", error | {"field": field})
        refusals = {
            f"A pull request already exists for acme:{given['head']}.": any(
                (pull["head"]["ref"], pull["state"]) == (given["head"], "open") for pull in self.pulls
            ),
            "body is too long (maximum is 65536 characters)": len(given["body"]) > 65536,
        }
        for message in filter(refusals.get, refusals):
            raise Failure(422, "Validation Failed", error | {"code": "custom", "message": message})
        number, repo = len(self.pulls) + 1, {"repo": {"id": 1, "owner": {"login": "acme"}}}
        pull = given | {"number": number, "html_url": f"{self.url}/acme/calc/pull/{number}", "state": "open"}
        pull |= {"node_id": f"PR_{number}", "user": {"login": "maintainer"}, "updated_at": TIME}
        pull |= {"merged_at": None, "merge_commit_sha": None}
        self.pulls.append(pull | {end: {"ref": given[end]} | repo for end in ("head", "base")})
        unknown = {"mergeable": None, "mergeable_state": "unknown"}
        return Response.json(self._shown(self.pulls[-1]) | unknown, 201)

    def _edit_pull(self, request, number):
        pull, changes = self.pulls[int(number) - 1], json.loads(request.body)
        if "base" in changes:
            changes["base"] = pull["base"] | {"ref": changes["base"]}
        pull |= changes
        return Response.json(self.pull(int(number)))

    # Merging

    def _review_decision(self, pull):
        if not (self.protection and self.protection["approvals"] and pull["base"]["ref"] == "main"):
            return None
        given = (
            r for r in self.reviews.get(pull["number"], []) if r["state"] not in ("COMMENTED", "PENDING")
        )
        latest = {
            r["user"]["login"]: r["state"] for r in given if self.permissions[r["user"]["login"]] != "read"
        }
        if "CHANGES_REQUESTED" in latest.values():
            return "CHANGES_REQUESTED"
        is_approved = list(latest.values()).count("APPROVED") >= self.protection["approvals"]
        return "APPROVED" if is_approved else "REVIEW_REQUIRED"

    def _merge_state(self, pull):
        head, rule = pull["head"]["sha"], self.protection if pull["base"]["ref"] == "main" else None
        results = {run["name"]: run["conclusion"] for run in self.runs if run["head_sha"] == head}
        results |= {status["context"]: status["state"] for on, status in self.statuses if on == head}
        passed = {name for name, result in results.items() if result in ("success", "skipped", "neutral")}
        if pull.get("draft"):
            return "draft"
        if rule and rule["up_to_date"] and self.git("rev-list", "-1", "main", "--not", head):
            return "behind"
        is_unapproved = self.needs_code_owner or self._review_decision(pull) not in (None, "APPROVED")
        if is_unapproved or (rule and not passed.issuperset(rule["checks"])):
            return "blocked"
        return "clean" if passed == results.keys() else "unstable"

    def _merge_pull(self, request, number):
        given, pull = json.loads(request.body), self.pull(int(number))
        if given["merge_method"] not in self.allowed:
            raise Failure(405, f"{given['merge_method'].title()} merges are not allowed on this repository.")
        if pull["draft"] or not pull["mergeable"]:
            raise Failure(405, "Pull Request is not mergeable")
        if self.has_queue:
            raise Failure(405, "Changes must be made through the merge queue")
        if given.get("sha", pull["head"]["sha"]) != pull["head"]["sha"]:
            raise Failure(409, "Head branch was modified. Review and try the merge again.")
        self.merge(
            int(number), given["merge_method"], f"{given['commit_title']}\n\n{given['commit_message']}"
        )
        merged = self.pulls[int(number) - 1]["merge_commit_sha"]
        return Response.json({"sha": merged, "merged": True, "message": "Pull Request successfully merged"})

    def _note(self, number, event):
        self.events.setdefault(number, []).append({"id": next(self._ids), "event": event})

    def _graphql(self, query, variables):
        number = int(variables["id"].removeprefix("PR_"))
        pull, field = self.pull(number), re.search(r"\{\s*(\w+)", query)[1]
        if field == "node":
            rule = self.protection and {
                "requiredApprovingReviewCount": self.protection["approvals"],
                "requiresLinearHistory": False,
            }
            standing = {"reviewDecision": self._review_decision(pull), "baseRef": {"refUpdateRule": rule}}
            standing |= {"isMergeQueueEnabled": self.has_queue, "isInMergeQueue": number in self.queue}
            return {"data": {"node": standing | {"timelineItems": {"nodes": self.removals.get(number, [])}}}}
        if field == "markPullRequestReadyForReview":
            self.pulls[number - 1]["draft"] = False
        elif field == "dequeuePullRequest":
            self.remove_from_queue(number, "manual")
        elif (
            number in self.queue
            or variables["head"] != pull["head"]["sha"]
            or pull["mergeable_state"] not in ("clean", "unstable")
        ):
            error = {"type": "UNPROCESSABLE", "message": "Pull request can't be added to the merge queue"}
            return {"data": {field: None}, "errors": [error]}
        else:
            self.queue.append(number)
            self._note(number, "added_to_merge_queue")
        return {"data": {field: {"__typename": f"{field[0].upper()}{field[1:]}Payload"}}}

    # CI

    def _check_runs(self, request, sha):
        """Newest first. A run replaces an earlier one only within its own suite."""
        latest = {(run["check_suite"]["id"], run["name"]): run for run in self.runs if run["head_sha"] == sha}
        return self._page(request, sorted(latest.values(), key=lambda run: -run["id"]), "check_runs")

    def _workflow_runs(self, request):
        runs = [{"check_suite_id": suite, "workflow_id": number} for suite, number in self.workflows.items()]
        return self._page(request, runs, "workflow_runs")

    def _statuses(self, request, sha):
        latest = {status["context"]: status for on, status in self.statuses if on == sha}
        return self._page(request, list(latest.values()), "statuses")

    def _log(self, request, job):
        return Response(status=302, headers={"Location": f"{self.storage.url}/{job}"})

    def _download(self, request):
        self.downloads.append(request)
        lines = self.logs[int(request.path[1:])].splitlines()
        return Response("".join(f"2026-01-01T00:00:00.0000000Z {x}\r\n" for x in lines).encode("utf-8-sig"))
