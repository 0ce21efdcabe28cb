import itertools
import subprocess
from dataclasses import dataclass

import pytest

from codabot.config import paths
from codabot.config.files import LiveFile
from codabot.config.settings import UserSettings
from codabot.git.repository import Repository
from codabot.git.worktree import Worktree
from codabot.loop.host import Job, LocalHost
from codabot.runner import process
from codabot.sandbox import confine
from tests.support.waiting import lacking

IDENTITY = "[user]\nname = maintainer\nemail = maintainer@example.com\n[init]\ndefaultBranch = main\n"


@dataclass
class Ran:
    exit: process.Exit
    output: str
    folder: object


class Site:
    """A checkout, a worktree of it, and a LocalHost that runs shell jobs there."""

    def __init__(self, folder, home):
        self.folder, self.home = folder, home
        self.canary = folder / "canary"
        (home / ".gitconfig").write_text(IDENTITY + '[protocol "file"]\nallow = always\n')
        self.root = self.make_repo("my repo", {"calc.py": "one\n", "src/lib.py": "two\n"})
        self._numbers = itertools.count(1)

    def sh(self, script, cwd=None):
        done = subprocess.run(["bash", "-ec", script], cwd=cwd or self.root, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout.strip()

    def write(self, path, text):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def make_repo(self, name, files):
        for path, text in files.items():
            self.write(self.folder / name / path, text)
        self.sh("git init -q; git add .; git commit -qm First", self.folder / name)
        return self.folder / name

    def settings(self, text):
        self.write(paths.user_settings_file(), text)

    def open(self, name="task"):
        self.state = paths.repo_state_dir(paths.repo_key(self.root))
        self.worktree = Worktree(Repository.around(self.root), self.state / "worktrees" / name)
        self.worktree.open(self.sh("git rev-parse HEAD"))
        self.worktree.copy_untracked_inputs(60)
        self.tree = self.worktree.path
        return self.worktree

    @property
    def host(self):
        return LocalHost(LiveFile(paths.user_settings_file(), UserSettings))

    def job(self, shell, seconds=60, **fields):
        folder = self.state / "runs" / self.tree.name / f"{next(self._numbers):03}"
        Job(seconds, shell=shell, **fields).write(folder)
        return folder

    def run(self, shell, watch=lambda: False, **fields):
        folder = self.job(shell, **fields)
        ended = self.host.run(folder, self.worktree, watch)
        return Ran(ended, (folder / "stdout").read_text(errors="replace"), folder)

    def ok(self, script, **fields):
        ran = self.run(f"set -e\n{script}", **fields)
        assert ran.exit.ok, ran.output
        return ran.output.strip()

    def allowed(self, attempts, **fields):
        """Those of these commands that succeed in a job."""
        script = "\n".join(
            f"if ({line}) >/dev/null 2>&1; then echo {n}; fi" for n, line in enumerate(attempts)
        )
        return [attempts[int(number)] for number in self.ok(script, **fields).split()]


@pytest.fixture
def site(tmp_path, home):
    return Site(tmp_path.resolve() / "site", home)


@pytest.fixture
def sandboxed(site):
    if reason := confine.why_unavailable():
        lacking(f"a sandbox ({reason})")
    return site
