"""A person with plain git, who remembers all that they wrote."""

import itertools
import os
import subprocess
from collections import defaultdict

from tests.property import project


class Person:
    def __init__(self, local, random, choices):
        self._local, self._random, self._choices = local, random, choices
        self._numbers = itertools.count(1)
        self.wrote = []
        """Texts, each of which is unlike any other."""
        self.notes = defaultdict(list)
        """By branch, the files that they committed there and that nobody edits."""
        self.settings = None
        """What the checkout's settings say, or None while they are gone or are the older branch's."""
        self.on_main = True

    def _text(self):
        return f"<a person wrote {next(self._numbers)}>"

    def _addition(self, names):
        name, text = self._random.choice(names), self._text()
        return name, text, f"{text} BUG\n" if self._random.random() < 0.15 else f"{text}\n"

    def _git(self, *arguments, cwd=None, stdin="", **variables):
        """Git's output, or None if it refuses."""
        done = subprocess.run(
            ["git", *arguments],
            cwd=cwd or self._local.repo,
            env=os.environ | variables,
            input=stdin,
            capture_output=True,
            text=True,
        )
        return None if done.returncode else done.stdout.strip()

    # Code

    def edit(self, worktree, names):
        """Add a line to a file, and commit nothing."""
        name, text, line = self._addition(names)
        _append(worktree / name, line)
        self.wrote.append(text)
        return f"{text} in {name}"

    def commit_in(self, worktree, branch):
        if not (worktree / "setup.sh").exists() or not self._git("symbolic-ref", "HEAD", cwd=worktree):
            return None  # it is being made or removed
        name, text, line = self._addition(project.PERSONS_FILES)
        note, message = f"notes/{next(self._numbers)}.txt", self._text()
        _append(worktree / name, line)
        _append(worktree / note, "a note\n")
        self._git("add", "-f", name, note, cwd=worktree)
        if self._git("commit", "-qm", message, cwd=worktree) is None:
            return None
        self.wrote += [text, message]
        if self._git("log", "-1", "--format=%s", branch) == message:
            # If the branch was moved from elsewhere just before, their own commit undoes that one.
            undone = self._git("diff", "--name-only", "--no-renames", f"{branch}~", branch).split()
            self.notes[branch] = [*(old for old in self.notes[branch] if old not in undone), note]
        return f"{text} in {name}, with {note}, as {message}"

    def commit_from_elsewhere(self, branch):
        """Move the branch and touch no worktree, as a push or a fetch does."""
        if not (tip := self._git("rev-parse", "--verify", f"refs/heads/{branch}")):
            return None
        name, text, line = self._addition([*project.PERSONS_FILES, "my.local"])
        note, message = f"notes/{next(self._numbers)}.txt", self._text()
        index = {"GIT_INDEX_FILE": str(self._local.folder / "index")}
        self._git("read-tree", tip, **index)
        before = self._git("show", f"{tip}:{name}")
        for path, content in ((name, f"{before}\n{line}" if before else line), (note, "a note\n")):
            blob = self._git("hash-object", "-w", "--stdin", stdin=content)
            self._git("update-index", "--add", "--cacheinfo", f"100644,{blob},{path}", **index)
        commit = self._git("commit-tree", "-p", tip, "-m", message, self._git("write-tree", **index))
        self._local.git("update-ref", f"refs/heads/{branch}", commit, tip)
        self.wrote += [text, message]
        self.notes[branch].append(note)
        return f"{text} in {name}, with {note}, as {message}"

    def commit_on_main(self):
        self.switch_to_main()
        name = self._random.choice(["src/a.txt", "deps.txt", "plugins/first.txt", "README"])
        _append(self._local.repo / name, f"{(text := self._text())}\n")
        self._local.git("add", name)
        self._local.git("commit", "-qm", "Go on", name)
        self.wrote.append(text)
        return f"{text} in {name}"

    # Settings

    def edit_settings(self, *, commit):
        self.switch_to_main()
        self.settings = self._random.choice([one for one in self._choices if one != self.settings])
        self._local.repo_settings(**self.settings)
        if commit:
            self._local.git("add", "-f", ".coda/config.yaml")
            self._local.git("commit", "-qm", "Change the settings", "--allow-empty")
        self._on_main = self.settings
        return str(self.settings)

    def clean(self):
        self._local.git("clean", "-qxfd")
        if not (self._local.repo / ".coda/config.yaml").exists():
            self.settings = self._on_main = None
        return "git clean -xfd"

    def switch_to_older(self):
        self._local.git("switch", "-q", "older")
        self.on_main = False
        if self._git("ls-files", ".coda/config.yaml"):
            self.settings = None
        return "git switch older"

    def switch_to_main(self):
        if not self.on_main:
            self._local.git("switch", "-q", "main")
            self.on_main, self.settings = True, self._on_main
        return "git switch main"


def _append(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        file.write(text)
