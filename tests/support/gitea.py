"""A real Gitea on loopback. Import both fixtures: `gitea` needs `gitea_server`. Mark such tests thorough."""

import base64
import itertools
import os
import subprocess
from contextlib import ExitStack

import httpx
import pytest

from codabot.demo.loopback import LoopbackServer, Response
from tests.support.s3 import free_ports
from tests.support.waiting import need, until

USERS = ("maintainer", "writer", "reader")
"""codabot has the token of `maintainer`, who owns `acme`. The others may write to its repo, and read it."""
REPO = "repos/acme/calc"
CONFIG = """\
I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true
WORK_PATH = {folder}
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = {url}/
LOCAL_ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 20000
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2_v1
[oauth2]
ENABLED = false
[api]
MAX_RESPONSE_ITEMS = 2
[actions]
DEFAULT_ACTIONS_URL = self
[queue]
TYPE = channel
[cron]
ENABLED = false
[cron.update_checker]
ENABLED = false
[picture]
DISABLE_GRAVATAR = true
[log]
LEVEL = Warn
"""
"""Two items to a page, so that lists are paged."""
NOT_PASSED_ON = ("host", "connection", "content-length", "transfer-encoding", "content-encoding", "date")


class GiteaServer(ExitStack):
    """Gitea, behind a relay at `url` that records each call to the API and can spoil it.

    `fault(request)` may return a Response to give instead, or "lost": done, but with no reply.
    """

    def __init__(self, folder):
        super().__init__()
        self.folder, self._program = folder, need("gitea")
        self.calls, self.fault = [], lambda request: None
        (port,) = free_ports(1)
        self.direct = self.enter_context(httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=120))
        relay = LoopbackServer(self._relay)
        self.callback(relay.stop)
        self.url = relay.url
        (folder / "app.ini").write_text(CONFIG.format(folder=folder, port=port, url=self.url))
        self._options = {"cwd": folder, "env": {"PATH": os.environ["PATH"], "HOME": str(folder)}}
        self._run("migrate")
        self.tokens = {user: self._add_user(user) for user in USERS}
        with (folder / "out").open("w") as output:
            process = subprocess.Popen(self._command("web"), stdout=output, stderr=output, **self._options)
        self.callback(process.wait)
        self.callback(process.kill)
        until(lambda: self._is_up() or process.poll() is not None, "Gitea to start")
        assert process.poll() is None, (folder / "out").read_text()
        self.api("POST", "orgs", username="acme")

    def api(self, method, path, user="maintainer", ok=True, **body):
        """A call by one of the users, which the relay doesn't see."""
        headers = {"Authorization": f"token {self.tokens[user]}"}
        response = self.direct.request(method, f"/api/v1/{path}", json=body or None, headers=headers)
        assert response.is_success or not ok, f"{method} {path}: {response.status_code} {response.text}"
        return response.json() if response.content else None

    def token(self, user, scopes):
        """A new token with only these scopes."""
        name = f"token-{os.urandom(4).hex()}"
        return self._run(
            "admin", "user", "generate-access-token", "--raw", "-u", user, "-t", name, "--scopes", scopes
        ).split()[-1]

    def _add_user(self, user):
        details = ("--username", user, "--email", f"{user}@example.com", "--random-password")
        token = ("--access-token", "--access-token-scopes", "all")
        said = self._run("admin", "user", "create", *details, "--must-change-password=false", *token)
        return said.partition("Access token was successfully created...")[2].split()[0]

    def _command(self, *arguments):
        return [self._program, "--config", str(self.folder / "app.ini"), *arguments]

    def _run(self, *arguments):
        done = subprocess.run(self._command(*arguments), capture_output=True, text=True, **self._options)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def _is_up(self):
        try:
            return self.direct.get("/api/v1/version").is_success
        except httpx.TransportError:
            return False

    def _relay(self, request):
        is_api = request.path.startswith("/api/")
        response = fault = self.fault(request) if is_api else None
        if not isinstance(fault, Response):
            headers = {name: value for name, value in request.headers.items() if name.lower() != "host"}
            address = f"{request.path}?{request.query}"
            said = self.direct.request(request.method, address, content=request.body, headers=headers)
            headers = {name: value for name, value in said.headers.items() if name not in NOT_PASSED_ON}
            response = Response(said.content, said.status_code, headers)
        if is_api:
            self.calls.append((request, response))
        return None if fault == "lost" else response


class RealGitea:
    """`world.repo` as `acme/calc`, with codabot set up to use it, and what people and CI do there.

    A method that takes `number` acts on that pull request.
    """

    def __init__(self, world, server):
        self.world, self.server, self.url, self.api = world, server, server.url, server.api
        self.tokens, self.calls = server.tokens, server.calls
        self.bare = server.folder / "data/gitea-repositories/acme/calc.git"
        self._clones = itertools.count()
        self.fault = lambda request: None
        self.calls.clear()
        for user in ("acme", *USERS):
            self.api("DELETE", f"repos/{user}/calc", user.replace("acme", "maintainer"), ok=False)
        self.api("POST", "orgs/acme/repos", name="calc", default_branch="main")
        self.api("PUT", f"{REPO}/collaborators/writer", permission="write")
        self.api("PUT", f"{REPO}/collaborators/reader", permission="read")
        login = self.url.replace("://", f"://maintainer:{self.tokens['maintainer']}@")
        world.write({".git-credentials": f"{login}\n"}, world.home)
        world.git("config", "--global", "credential.helper", "store")
        world.git("remote", "add", "origin", f"{self.url}/acme/calc.git")
        world.git("push", "-q", "origin", "main")
        until(lambda: not self.api("GET", REPO)["empty"], "Gitea to take in the push")
        world.settings(gitea={"url": self.url, "poll": "0.5s"})
        world.write({".config/coda/.env": f"GITEA_TOKEN={self.tokens['maintainer']}\n"}, world.home)

    @property
    def fault(self):
        return self.server.fault

    @fault.setter
    def fault(self, function):
        self.server.fault = function

    def git(self, *arguments):
        """Only for reading, since Gitea wouldn't learn of a change."""
        return self.world.git(*arguments, cwd=self.bare)

    def tip(self, branch):
        return self.git("for-each-ref", "--format=%(objectname)", f"refs/heads/{branch}")

    def pull(self, number=1):
        return self.api("GET", f"{REPO}/pulls/{number}")

    def commit(self, branch, files, user="writer", repo="acme/calc"):
        """From a person's own clone. A branch that isn't there starts at main."""
        clone = self.world.folder / f"clone-{next(self._clones)}"
        address, start = f"{self.url}/{repo}.git", branch if self._has(repo, branch) else "main"
        self.world.git("clone", "-q", "--branch", start, address, str(clone))
        sha = self.world.commit(files, "A person's commit", clone)
        login = base64.b64encode(f"{user}:{self.tokens[user]}".encode()).decode()
        header = f"http.extraHeader=Authorization: Basic {login}"
        self.world.git("-c", header, "push", "-q", "origin", f"HEAD:refs/heads/{branch}", cwd=clone)
        until(lambda: self._has(repo, branch), "Gitea to take in the push")
        return sha

    def fork(self, user):
        self.api("POST", f"{REPO}/forks", user, name="calc")
        return f"{user}/calc"

    def open(self, head, user="writer", title="A person's change", body=""):
        """A person's pull request. From a fork, `head` is `user:branch`. Returns its number."""
        return self.api("POST", f"{REPO}/pulls", user, head=head, base="main", title=title, body=body)[
            "number"
        ]

    def protect(self, checks=(), approvals=0, up_to_date=False, dismiss_stale=False):
        self.api(
            "POST",
            f"{REPO}/branch_protections",
            rule_name="main",
            enable_status_check=bool(checks),
            status_check_contexts=list(checks),
            required_approvals=approvals,
            block_on_rejected_reviews=True,
            block_on_outdated_branch=up_to_date,
            dismiss_stale_approvals=dismiss_stale,
        )

    def allow(self, *methods):
        names = {"merge": "allow_merge_commits", "squash": "allow_squash_merge", "rebase": "allow_rebase"}
        allowed = {name: method in methods for method, name in names.items()}
        self.api("PATCH", REPO, has_pull_requests=True, **allowed)

    def status(self, context, state, description=None, number=1):
        head = self.git("rev-parse", f"refs/pull/{number}/head")
        self.api("POST", f"{REPO}/statuses/{head}", context=context, state=state, description=description)

    def check(self, name, conclusion, log=None, suite=1, number=1):
        """Gitea has only commit statuses, which its own Actions report as too."""
        self.status(name, conclusion or "pending", log, number)

    def review(self, login, state, body="", *comments, number=1):
        """`state` is named as on GitHub. The comments are on the first line of calc.py."""
        event = {"CHANGES_REQUESTED": "REQUEST_CHANGES", "COMMENTED": "COMMENT"}.get(state, state)
        lines = [{"path": "calc.py", "new_position": 1, "body": comment} for comment in comments]
        return self.api(
            "POST", f"{REPO}/pulls/{number}/reviews", login, event=event, body=body, comments=lines
        )

    def dismiss(self, review, number=1):
        self.api("POST", f"{REPO}/pulls/{number}/reviews/{review['id']}/dismissals", message="Not so fast")

    def close(self, number=1):
        self.api("PATCH", f"{REPO}/pulls/{number}", state="closed")

    def merge(self, number=1):
        """Squash, and delete the branch."""
        title = self.pull(number)["title"].removeprefix("WIP: ")
        self.api("PATCH", f"{REPO}/pulls/{number}", title=title)
        how = {"Do": "squash", "delete_branch_after_merge": True}
        until(lambda: not self.api("POST", f"{REPO}/pulls/{number}/merge", ok=False, **how), "the merge")

    def _has(self, repo, branch):
        return "commit" in self.api("GET", f"repos/{repo}/branches/{branch}", ok=False)


@pytest.fixture(scope="session")
def gitea_server(tmp_path_factory):
    with GiteaServer(tmp_path_factory.mktemp("gitea")) as server:
        yield server


@pytest.fixture
def gitea(request, gitea_server):
    """It serves the test's `local` if it has one, and else its `world`."""
    world = request.getfixturevalue("local" if "local" in request.fixturenames else "world")
    return RealGitea(world, gitea_server)
