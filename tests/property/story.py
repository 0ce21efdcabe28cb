"""One seeded story: a few tasks in one repo, and one random move at a time, with a check after each."""

import contextlib
import subprocess
from collections import Counter
from random import Random

from codabot.tasks.errors import CodaError
from tests.property import evidence, project
from tests.property.person import Person
from tests.support import answers
from tests.support.scripted import Crash

MOVES = {
    "review": {"approve": 1},
    "due": {"drive": 8, "commit_from_elsewhere": 1, "commit_in_worktree": 1, "take": 1, "cancel": 1},
    "blocked": {"edit": 3, "edit_ignored": 3, "commit_in_worktree": 1, "commit_from_elsewhere": 1}
    | {"retry": 4, "skip": 3, "take": 1, "cancel": 1},
    "taken": {"edit": 2, "edit_ignored": 2, "commit_in_worktree": 2, "commit_from_elsewhere": 1}
    | {"retry": 4, "cancel": 1},
    "completed": {"commit_from_elsewhere": 2, "verify": 1, "follow_up": 2, "new_task": 3},
    "stale": {"verify": 4, "follow_up": 1, "new_task": 1},
    "ended": {"new_task": 1},
    "any": {"edit_settings": 2, "clean": 2, "switch": 2, "commit_on_main": 1, "restart": 1},
}
"""By the state of a task, the moves that can be made and their weights."""
DURING_A_RUN = {"commit_from_elsewhere": 3, "commit_in_worktree": 3, "cancel": 1, "take": 2, "tell": 1}
DURING_A_RUN |= {"edit_settings": 1, "clean": 1, "switch": 1}
BETWEEN_WRITES = {"crash": 3, "commit_from_elsewhere": 1, "commit_in_worktree": 1}
USUAL_WRITES = 150
"""About how many points there are, before and after writes, from approval to the finish."""


class Story:
    moves = MOVES

    def __init__(self, local, seed):
        self.local, self.random = local, Random(seed)
        self.told = [f"seed {seed}"]
        self.reached = Counter()
        self._log = local.folder / "digests"
        self._tasks, self._settings_seen, self._borne_out = [], {}, set()
        self._driven, self._last = None, None
        self._settings_are_committed = self.random.random() < 0.4
        self.person = Person(local, self.random, project.settings(self._log))
        self._log.touch()
        (local.repo / ".coda/config.yaml").unlink()
        local.commit(project.FILES)
        if self._settings_are_committed:
            local.repo_settings(**project.LAX)
            local.git("add", ".coda/config.yaml")
            local.git("commit", "-qm", "Add settings")
        local.git("branch", "older")
        self.person.edit_settings(commit=self._settings_are_committed)
        files = [{"path": path, "change": "Edit it."} for path in project.PLANNED]
        local.agents |= {"plan": answers.plan(files=files), "work": self._work, "review": self._review}
        local.agents["compound"] = self._compound
        local.on_job = lambda job, tree: self._meanwhile("setup" if job.sets_up else "a check", 0.08)

    def play(self, moves):
        try:
            self._make("new_task", None)
            for _ in range(moves):
                task = self.local.get(self._next_task())
                state = "any" if self._chance(0.15) else self._state(task)
                self._make(self._pick(self.moves[state]), task)
                self._check()
            for task in self._tasks:  # whatever a worktree still holds must outlast it
                self._end(task)
            assert not any(self.local.get(task).due_at for task in self._tasks)
            self._check()
        except BaseException as error:
            error.add_note("\n".join(self.told))
            raise

    def _next_task(self):
        return self._tasks[-1] if self._chance(0.75) else self.random.choice(self._tasks)

    def _state(self, task):
        if task.wait and task.wait.kind == "taken":
            return "taken"
        if task.due_at:
            return "due"
        if task.status == "completed" and self.local.judge(task).verdict == "stale":
            return "stale"
        return str(task.status) if task.status in ("review", "blocked", "completed") else "ended"

    def _make(self, move, task, when=""):
        self.told.append(f"{'    ' if when else ''}{move} {task.id if task else ''} {when}")
        line = len(self.told) - 1
        try:
            outcome = getattr(self, move)(task)
        except CodaError as error:
            self.told[line] += f"-> refused: {error}"
            return
        if outcome:
            self.told[line] += f" -> {outcome}" if isinstance(outcome, str) else ""
            self.reached[move] += 1
            if when.startswith("during"):
                self.reached[f"{move} {when}"] += 1

    def _end(self, task):
        if self._state(self.local.get(task)) in ("blocked", "taken", "due"):
            with contextlib.suppress(CodaError):
                self.told.append(f"cancel {task.id} at the end")
                self.local.act(task).cancel()
            self.local.drive(task)

    def _chance(self, probability):
        return self.random.random() < probability

    def _pick(self, weights):
        return self.random.choices(list(weights), list(weights.values()))[0]

    # The promises

    def _check(self):
        tasks = [self.local.get(task) for task in self._tasks]
        if not any(task.due_at for task in tasks):  # after a crash, the restart may have saving left to do
            found = evidence.all_that_can_be_found(self.local.repo, self.local.state)
            lost = [text for text in self.person.wrote if text.encode() not in found]
            assert not lost, f"lost: {lost}"
        for task in tasks:
            said = f"{task.block.reason} {task.block.detail}" if task.block else ""
            assert "unexpected error" not in said and "`git " not in said, said
            judgement = self.local.judge(task)
            self.reached[judgement.verdict if judgement else self._state(task)] += 1
            if judgement and judgement.verdict == "verified":
                self._check_verified(task)

    def _check_verified(self, task):
        """While the checkout has no settings of its own, any that the task has had will do."""
        repo, now = self.local.repo, self.person.settings
        allowed = [now] if now else self._settings_seen[task.id]
        if (key := (self.local.git("rev-parse", task.branch), str(allowed))) in self._borne_out:
            return
        faults = [evidence.fault_in_fresh_clone(repo, task.branch, one, self._log) for one in allowed]
        assert not all(faults), f"{task.id} is verified, but {faults}"
        files = self.local.git("ls-tree", "-r", "--name-only", task.branch).split()
        undone = [note for note in self.person.notes[task.branch] if note not in files]
        assert not undone, f"{task.id} has undone a person's commit of {undone}"
        self._borne_out.add(key)
        self.reached["a fresh clone"] += 1

    # Agents

    def _work(self, run):
        self._meanwhile("work", 0.25)
        was_told_of_failure = run.call.resume or "A person has worked" in run.prompt
        edits = dict(project.MENDING) if was_told_of_failure and self._chance(0.7) else {}
        for edit in self.random.sample(project.HARMLESS, self.random.randint(1, 2)):
            edits |= edit
        if self._chance(0.3):
            edits |= self.random.choice(project.HARMFUL)
        if self._chance(0.1):
            self.told.append("    the agent runs git clean -xfd")
            subprocess.run(["git", "clean", "-qxfd"], cwd=run.tree, check=True)
        self.told.append(f"    the agent writes { {k: v and v[-30:] for k, v in edits.items()} }")
        run.write(edits | {f"src/run-{run.number}.txt": "work\n"})
        if self._chance(0.3):  # it used its shell, so no tool reports the files
            run.written.clear()
        self._meanwhile("work", 0.15)
        return answers.work(outcome="stuck" if self._chance(0.08) else "done")

    def _review(self, run):
        self._meanwhile("review", 0.4)
        run.write(self.random.choice(project.HARMLESS + project.HARMFUL))
        return answers.review(answers.finding("P1", "It is wrong")) if self._chance(0.2) else answers.review()

    def _compound(self, run):
        self._meanwhile("compound", 0.4)
        return answers.note()

    def _meanwhile(self, what, probability):
        if self._driven and self._chance(probability):
            self._make(self._pick(DURING_A_RUN), self._driven, f"during {what}")

    # Moves. Each returns something true if it was made.

    def drive(self, task):
        if self._driven:  # the loop is running, and will see what was recorded
            return True
        countdown = self.random.randrange(USUAL_WRITES) if self._chance(0.5) else -1

        def at_write(point):
            nonlocal countdown
            if (countdown := countdown - 1) == -1:
                self._make(self._pick(BETWEEN_WRITES), task, point)

        self._driven = task
        with self.local.at_each_write(at_write):
            self.local.drive(task)
        self._driven, now = None, self.local.get(task)
        self.told.append(f"    now {now.status} at {now.step} {now.block.reason if now.block else ''}")
        return True

    def crash(self, task):
        self.reached["crash"] += 1
        raise Crash

    def restart(self, task):
        self.local.restart()
        return True

    def new_task(self, _, *options):
        name, quick = f"task {len(self._tasks)}", ["--quick"] if self._chance(0.5) else []
        self._tasks.append(task := self.local.plan(*quick, *options, name))
        if self.person.settings or not self._settings_are_committed:
            self._settings_seen[task.id] = [self.person.settings] if self.person.settings else []
        else:
            self._settings_seen[task.id] = [project.LAX]
        return self.approve(task)

    def approve(self, task):
        return self.drive(self.local.act(task).approve())

    def retry(self, task):
        return self.drive(self.local.act(task).retry("Try again." if self._chance(0.3) else ""))

    def skip(self, task):
        return self.drive(self.local.act(task).skip())

    def tell(self, task):
        return self.local.act(task).say("Be brief.")

    def follow_up(self, task):
        asked = self.local.act(task).follow_up("Do some more.")
        return True if self._chance(0.2) else self.drive(asked)

    def cancel(self, task):
        cancelled = self.local.act(task).cancel()
        if cancelled.status == "completed":
            self.reached["a cancelled follow-up"] += 1
        return self.drive(cancelled)

    def verify(self, task):
        return self.drive(self.local.request_verify(task))

    def take(self, task):
        return self.local.act(task).take() if self._driven else self.local.take(task)

    def edit(self, task, names=project.PERSONS_FILES):
        worktree = self.local.worktree(task)
        return (worktree / "setup.sh").exists() and self.person.edit(worktree, names)

    def edit_ignored(self, task):
        return self.edit(task, project.PERSONS_IGNORED_FILES)

    def commit_in_worktree(self, task):
        return self.person.commit_in(self.local.worktree(task), task.branch)

    def commit_from_elsewhere(self, task):
        return self.person.commit_from_elsewhere(task.branch)

    def commit_on_main(self, task):
        return self._noting_settings(self.person.commit_on_main())

    def edit_settings(self, task):
        return self._noting_settings(self.person.edit_settings(commit=self._settings_are_committed))

    def clean(self, task):
        return self.person.clean()

    def switch(self, task):
        person = self.person
        return self._noting_settings(person.switch_to_older() if person.on_main else person.switch_to_main())

    def _noting_settings(self, outcome):
        for seen in self._settings_seen.values():
            if self.person.settings and self.person.settings not in seen:
                seen.append(self.person.settings)
        return outcome
