"""GitHub's REST API for one repo, on loopback, over a real bare repo.

Paths, fields and statuses are those of GitHub's OpenAPI description. Lists are paged with `Link`, every GET
has an ETag, and a 304 costs no quota.
"""

import hashlib
import itertools
import json
import math
import re
import time
from urllib.parse import parse_qsl, urlencode

from codabot.demo.loopback import LoopbackServer, Response

TOKEN = "made-up-token-for-github"
PAGE = 2
"""Whatever is asked for, so that every list is paged."""
REPO = "/api/v3/repos/acme/calc"


class Failure(Exception):
    def __init__(self, status, message, *errors, headers=None):
        body = {"message": message, "status": str(status)} | ({"errors": list(errors)} if errors else {})
        self.response = Response.json(body, status, headers)


class FakeGitHub:
    """`fault(request)` may return a Response to give instead, or "lost": done, but with no reply."""

    def __init__(self, world):
        self.world = world
        self.bare = world.add_remote()
        self.pulls, self.calls, self.downloads = [], [], []
        self.runs, self.statuses, self.logs, self.reviews, self.comments = [], [], {}, [], {}
        self.permissions = {"maintainer": "admin", "writer": "write", "reader": "read"}
        self.remaining, self.reset = 5000, time.time() + 3600
        self.fault = lambda request: None
        self._ids = itertools.count(100)
        self._server, self.storage = LoopbackServer(self._receive), LoopbackServer(self._download)
        world.callback(self._server.stop)
        world.callback(self.storage.stop)
        self.url = self._server.url
        world.git("remote", "set-url", "origin", address := f"{self.url}/acme/calc.git")
        world.git("config", f"url.{self.bare}.insteadOf", address)
        world.settings(github={"api_url": f"{self.url}/api/v3", "poll": "0.3s"})
        world.write({".config/coda/.env": f"GITHUB_TOKEN={TOKEN}\n"}, world.home)

    # What people and CI do

    def git(self, *arguments):
        return self.world.git(*arguments, cwd=self.bare)

    def tip(self, branch):
        return self.git("for-each-ref", "--format=%(objectname)", f"refs/heads/{branch}")

    def commit(self, branch, files):
        """From a person's own clone."""
        clone = self.world.folder / f"clone-{next(self._ids)}"
        if not self.tip(branch):
            self.git("branch", branch, "main")
        self.git("clone", "-q", "--branch", branch, ".", str(clone))
        sha = self.world.commit(files, "A person's commit", clone)
        self.world.git("push", "-q", cwd=clone)
        return sha

    def check(self, name, conclusion, log=None, suite=1, **output):
        """A check run on the first pull request's head. With a log, it is an Actions job."""
        run = {"id": next(self._ids), "name": name, "head_sha": self._head(self.pulls[0])}
        run |= {"status": "completed" if conclusion else "in_progress", "conclusion": conclusion}
        run |= {"app": {"slug": "github-actions" if log else "other-ci"}, "check_suite": {"id": suite}}
        self.runs.append(run | {"output": dict.fromkeys(("title", "summary", "text")) | output})
        self.logs[run["id"]] = log
        return self.runs[-1]

    def status(self, context, state, description=None):
        status = {"id": next(self._ids), "context": context, "state": state, "description": description}
        self.statuses.append((self._head(self.pulls[0]), status | {"target_url": None}))

    def review(self, login, state, body="", *comments):
        review = {"id": next(self._ids), "user": {"login": login}, "state": state, "body": body}
        self.reviews.append(review | {"author_association": "MEMBER"})
        hunk = "@@ -1,2 +1,2 @@\n+    return a + b"
        self.comments[review["id"]] = [{"path": "calc.py", "diff_hunk": hunk, "body": c} for c in comments]

    def merge(self):
        """Squash, and delete the branch."""
        pull = self.pulls[0]
        head, base = self._head(pull), pull["base"]["ref"]
        tree = self.git("merge-tree", "--write-tree", base, head)
        squashed = self.git("commit-tree", "-p", base, "-m", pull["title"], tree)
        self.git("update-ref", f"refs/heads/{base}", squashed)
        self.git("update-ref", f"refs/pull/{pull['number']}/head", head)
        pull |= {"state": "closed", "merged_at": "2026-01-01T00:00:00Z", "head": pull["head"] | {"sha": head}}
        self.git("branch", "-D", pull["head"]["ref"])

    # The API

    def _receive(self, request):
        fault = self.fault(request)
        try:
            response = fault if isinstance(fault, Response) else self._answer(request)
        except Failure as failure:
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
        routes = {
            "GET ": lambda request: Response.json({"full_name": "acme/calc", "owner": {"login": "acme"}}),
            "GET /pulls": self._list_pulls,
            "POST /pulls": self._create_pull,
            r"(?:GET|PATCH) /pulls/(\d+)": self._one_pull,
            r"GET /pulls/\d+/reviews": lambda request: self._page(request, self.reviews),
            r"GET /pulls/\d+/reviews/(\d+)/comments": lambda r, id: self._page(r, self.comments[int(id)]),
            r"GET /commits/(\w+)/check-runs": self._check_runs,
            r"GET /commits/(\w+)/status": self._statuses,
            r"GET /actions/jobs/(\d+)/logs": self._log,
            r"GET /collaborators/([^/]+)/permission": self._permission,
        }
        for pattern, handle in routes.items():
            if found := re.fullmatch(pattern.replace(" ", f" {REPO}"), f"{request.method} {request.path}"):
                return self._conditional(request, handle(request, *found.groups()))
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

    def _head(self, pull):
        return pull["head"].get("sha") or self.tip(pull["head"]["ref"])

    def _shown(self, pull):
        return pull | {"head": pull["head"] | {"sha": self._head(pull)}}

    def _list_pulls(self, request):
        query = dict(parse_qsl(request.query))
        pulls = [pull for pull in self.pulls if query.get("state", "open") in ("all", pull["state"])]
        if ":" in query.get("head", ""):  # without the owner, GitHub ignores the filter
            pulls = [pull for pull in pulls if query["head"] == f"acme:{pull['head']['ref']}"]
        return self._page(request, [self._shown(pull) for pull in reversed(pulls)])

    def _create_pull(self, request):
        """GitHub refuses a second open pull request for a branch, but not one after a closed one."""
        given, error = json.loads(request.body), {"resource": "PullRequest", "code": "invalid"}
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
        number = len(self.pulls) + 1
        pull = given | {"number": number, "html_url": f"{self.url}/acme/calc/pull/{number}", "state": "open"}
        self.pulls.append(pull | {"head": {"ref": given["head"]}, "base": {"ref": given["base"]}})
        self.pulls[-1] |= {"merged_at": None, "node_id": f"PR_{number}"}
        return Response.json(self._shown(self.pulls[-1]) | {"mergeable": None}, 201)

    def _one_pull(self, request, number):
        pull = self.pulls[int(number) - 1]
        pull |= json.loads(request.body or "{}")
        shown, mergeable = self._shown(pull), None
        if pull["state"] == "open":
            try:
                mergeable = bool(
                    self.git("merge-tree", "--write-tree", pull["base"]["ref"], shown["head"]["sha"])
                )
            except AssertionError:
                mergeable = False
        return Response.json({"mergeable": mergeable} | shown)

    def _check_runs(self, request, sha):
        """Newest first. A run replaces an earlier one only within its own suite."""
        latest = {(run["check_suite"]["id"], run["name"]): run for run in self.runs if run["head_sha"] == sha}
        return self._page(request, sorted(latest.values(), key=lambda run: -run["id"]), "check_runs")

    def _statuses(self, request, sha):
        latest = {status["context"]: status for on, status in self.statuses if on == sha}
        return self._page(request, list(latest.values()), "statuses")

    def _log(self, request, job):
        return Response(status=302, headers={"Location": f"{self.storage.url}/{job}"})

    def _download(self, request):
        self.downloads.append(request)
        lines = self.logs[int(request.path[1:])].splitlines()
        return Response("".join(f"2026-01-01T00:00:00.0000000Z {x}\r\n" for x in lines).encode("utf-8-sig"))

    def _permission(self, request, login):
        if login not in self.permissions:
            raise Failure(404, f"{login} is not a user")
        return Response.json({"permission": self.permissions[login]})
