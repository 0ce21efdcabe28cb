"""A story whose tasks form a random graph: each may wait for earlier ones, and is moved when they change."""

import subprocess

from codabot.loop.stacks import follower
from tests.property.story import MOVES, Story


class GraphStory(Story):
    moves = MOVES | {
        "due": MOVES["due"] | {"drive": 20},
        "blocked": MOVES["blocked"] | {"skip": 12},
        "completed": {"commit_from_elsewhere": 2, "follow_up": 3, "new_task": 4, "squash_by_hand": 2},
        "waiting": {"go_on_without": 3, "cancel": 1, "new_task": 2, "commit_from_elsewhere": 1},
    }

    def _next_task(self):
        follower.settle(self.local.service.repo())
        due = [task for task in self._tasks if self.local.get(task).due_at]
        return self.random.choice(due if due and self._chance(0.8) else self._tasks)

    def _state(self, task):
        if task.wait and task.wait.kind in ("parents", "lost_parent"):
            return "waiting"
        return "ended" if task.delivery.merged else super()._state(task)

    def _check_verified(self, task):
        """It also holds the present work of each parent that is finished and has not been merged."""
        if task.delivery.merged:
            return
        super()._check_verified(task)
        parents = [self.local.service.repo().tasks.get(parent) for parent in task.stack.needs]
        if all(parent.status == "completed" and parent.step is None for parent in parents):
            for parent in parents:
                if not parent.delivery.merged and self.local.judge(parent).verdict != "stale":
                    assert parent.change.head in self.local.git("rev-list", task.branch), (
                        f"{task.id} is behind"
                    )
                    self.reached["a verified child"] += 1
        entries = self.local.service.repo().tasks.entries(task.id)
        if any(entry.type == "task_moved" and entry.event.change for entry in entries):
            self.reached["a moved child"] += 1

    def new_task(self, _):
        live = [
            task for task in map(self.local.get, self._tasks) if task.status not in ("cancelled", "rejected")
        ]
        parents = self.random.sample(live, min(len(live), self.random.choice([1, 1, 1, 2])))
        self.told[-1] += f" after {[parent.id for parent in parents]}"
        return super().new_task(None, *(word for parent in parents for word in ("--after", parent.id)))

    def go_on_without(self, task):
        return self.drive(self.local.act(task).go_on_without())

    def squash_by_hand(self, task):
        self._noting_settings(self.person.switch_to_main())
        if task.stack.on or self.local.git("diff", "--name-only", f"main...{task.branch}", "--", ".coda"):
            return False
        if subprocess.run(
            ["git", "merge", "--squash", task.branch], cwd=self.local.repo, capture_output=True
        ).returncode:
            self.local.git("reset", "-q", "--hard")
            return False
        self.local.git("commit", "-qm", "Squashed", "--allow-empty")
        self.local.cli("status")
        return True
