"""A warm tree is reused only when it equals a fresh checkout with a fresh `setup`."""

import os
import subprocess

import pytest

from codabot.git import file_stamps
from codabot.git.repository import Repository
from codabot.git.unlisted_worktree import UnlistedWorktree
from codabot.git.warm_tree import WarmTree
from tests.support.waiting import lacking

FILES = {
    "deps.txt": "one\n",
    "install.sh": "mkdir out; cp deps.txt out/; ls plugins > out/plugins\n"
    "test ! -e local.sh || touch out/local\n",
    "plugins/a": "",
    "src/code.py": "old\n",
    "src/deep/gone.py": "old\n",
}


class Repo:
    def __init__(self, folder):
        self.root = folder / "repo"
        self.root.mkdir()
        self.git("init", "-q")
        self.base = self.commit(FILES)
        self.worktree = UnlistedWorktree(Repository.around(self.root), folder / "trees" / "1")
        self.worktree.open(self.base)
        if not file_stamps.reads_are_recorded(self.worktree.directory):
            lacking("a file system that keeps access times")
        self.warm = WarmTree(self.worktree)
        self.warm.begin_setup(has_commands=True)
        self.shell("sh install.sh")
        self.warm.end_setup("recipe", ["sh install.sh"])

    def git(self, *arguments):
        who = ("-c", "user.name=maintainer", "-c", "user.email=maintainer@example.com")
        return subprocess.check_output(["git", *who, *arguments], cwd=self.root, text=True).strip()

    def commit(self, files):
        for name, text in files.items():
            (path := self.root / name).parent.mkdir(parents=True, exist_ok=True)
            path.unlink() if text is None else path.write_text(text)
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "-m", "Change")
        return self.git("rev-parse", "HEAD")

    def shell(self, command, folder=None):
        subprocess.run(["sh", "-ec", command], cwd=folder or self.worktree.path, check=True)

    def equals_a_fresh_one(self):
        fresh = self.root.with_name("fresh")
        self.shell("rm -rf fresh; git clone -q repo fresh; cd fresh; sh install.sh", self.root.parent)
        return contents(fresh) == contents(self.worktree.path)


def contents(root):
    paths = (path for path in root.rglob("*") if ".git" not in path.relative_to(root).parts)
    return {p.relative_to(root): p.is_file() and (p.read_bytes(), os.access(p, os.X_OK)) for p in paths}


@pytest.fixture
def repo(tmp_path):
    return Repo(tmp_path)


@pytest.mark.parametrize(
    "change",
    [
        {},
        {"src/code.py": "new\n"},
        {"src/new/file.py": "new\n", "top.py": "new\n"},
        {"src/deep/gone.py": None},
    ],
)
def test_a_change_that_setup_never_looked_at_needs_no_setup(repo, change):
    assert repo.warm.reuse(repo.commit(change), "recipe")
    assert repo.equals_a_fresh_one()
    repo.git("reset", "-q", "--hard", repo.base)
    assert repo.warm.reuse(repo.base, "recipe")
    assert repo.equals_a_fresh_one()
    assert repo.git("worktree", "list").count("\n") == 0


@pytest.mark.parametrize(
    "change",
    [
        {"deps.txt": "two\n"},
        {"install.sh": "false\n"},
        {"plugins/b": ""},
        {"plugins/inner/b": ""},
        {"plugins/a": None},
        {"plugins/a": "no longer empty\n"},
        {"local.sh": ""},
        {".npmrc": ""},
        {"out/deps.txt": "mine\n"},
        {"src/.gitattributes": "* text eol=crlf\n"},
    ],
)
def test_a_change_to_what_setup_read_listed_or_looked_for_does(repo, change):
    assert not repo.warm.reuse(repo.commit(change), "recipe")


@pytest.mark.parametrize(
    "check",
    [
        "touch litter out/litter; mkdir -p empty/inner src/cache",
        "cp -p src/code.py saved; echo bad > src/code.py; touch -r saved src/code.py",
        "rm src/code.py; mkdir src/code.py; touch src/code.py/inner",
        "chmod +x src/code.py; ln -sf /nowhere src/deep/gone.py",
    ],
)
def test_what_a_check_did_is_undone(repo, check):
    repo.shell(check)
    assert repo.warm.reuse(repo.base, "recipe")
    assert repo.equals_a_fresh_one()


@pytest.mark.parametrize(
    "check",
    [
        "cp -p out/deps.txt saved; echo two > out/deps.txt; touch -r saved out/deps.txt",
        "rm out/plugins",
        "mv src elsewhere; ln -s elsewhere src",
    ],
)
def test_a_check_that_touched_what_git_cannot_restore_ends_the_reuse(repo, check):
    repo.shell(check)
    assert not repo.warm.reuse(repo.base, "recipe")


def test_other_settings_or_unrecorded_reads_end_it_too(tmp_path, monkeypatch):
    repo = Repo(tmp_path)
    assert not repo.warm.reuse(repo.base, "another recipe")
    monkeypatch.setattr(file_stamps, "reads_are_recorded", lambda folder: False)
    repo.warm.end_setup("recipe", ["sh install.sh"])
    assert not repo.warm.reuse(repo.commit({"src/code.py": "new\n"}), "recipe")
