"""A whole night in a real project: ten requests in the evening, and a green base in the morning.

    python -m tests.bench.night HUMANIZE

HUMANIZE is a clone of python-humanize/humanize, which is only read. The bot is built as a wheel and installed
in an environment of its own. It runs the real agent CLIs, and is driven over the Slack stand-in's socket.
The model is scripted: it applies patches from the project's history, and can't fix anything.

Every plan is approved to land, in quiet hours, and the bot is killed twice. The result is judged in a fresh
clone of the remote. It prints the person's taps, the agent runs and the check runs.
"""

import re
import shlex
import subprocess
import sys
import tempfile
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from codabot.demo.model_server import Shell
from codabot.demo.script import next_move
from codabot.loop.trees import QUEUE
from tests.alerts.test_running_bot import hours
from tests.bench.replay import clone, git
from tests.support import answers
from tests.support.waiting import until
from tests.support.world import World

ROOT = Path(__file__).parents[2]
BASE = "b172d67"
SETUP = """echo '__version__ = "0"' > src/humanize/_version.py"""
TEST_TOOLS = ["pytest", "freezegun", "pytest-benchmark"]
PATIENCE_SECONDS = 300


@dataclass(frozen=True)
class Change:
    """A patch from history. `paths` limits it to some files. With `undo`, that command reverses it."""

    title: str
    commit: str
    paths: tuple[str, ...] = ()
    undo: str = ""

    def diff(self, source, *options):
        return git(source, "diff", *options, f"{self.commit}^", self.commit, "--", *self.paths)

    def command(self, source, folder):
        """The shell command that makes this change."""
        (patch := folder / f"{self.commit}.patch").write_bytes(self.diff(source))
        return self.undo or f"git apply -C1 {shlex.quote(str(patch))}"

    def plan(self, source):
        files = self.diff(source, "--name-only").decode().split()
        return {
            "title": self.title,
            "goal": f"{self.title}.",
            "steps": ["Apply the upstream patch."],
            "files": [{"path": name, "change": "As upstream."} for name in files],
            "verification": ["Run the tests."],
        }


SOUND = [
    Change("Handle aware datetimes in naturalday", "a47a89e"),
    Change("Use the long scale in Spanish", "ad74ae2"),
    Change("Add Latvian", "92b4117"),  # shares a file with the one before it, and with the one after it
    Change("Fix a typo in activate", "976484a"),
    Change("Simplify scientific", "e7c04f4"),  # shares a file with the parts
    Change("Update the docs requirements", "85bb7e7"),
]
WHOLE = "Fix the edge cases of numbers"
PARTS = [
    Change("Print one minus sign in fractional", "c2c410c"),
    Change("Carry metric to the next prefix", "7574e0c"),
    Change("Test an exact googol", "3c577d7"),
]
HOLLOW = Change("Fix the rounding in naturalsize", "823ad60", ("tests",))
"""Its Work adds upstream's tests, leaves out the fix, and says that it is done."""
REMOVE_LISTS = (
    "rm src/humanize/lists.py tests/test_lists.py && sed -i /natural_list/d src/humanize/__init__.py"
)
PAIR = [
    Change("Add benchmarks", "55dc47c", ("tests",)),
    Change("Remove natural_list", "d7f5dc5", ("src", "tests"), undo=REMOVE_LISTS),
]
"""Each passes by itself. Together they fail, because a benchmark calls natural_list."""
REQUESTS = [*(change.title for change in SOUND), WHOLE, HOLLOW.title, *(change.title for change in PAIR)]
CHANGES = {change.title: change for change in (*SOUND, *PARTS, HOLLOW, *PAIR)}


def install_wheel(folder):
    """Build a wheel, install it with both agent CLIs and the project's test tools, and return its Python."""
    uv, python = Path(sys.executable).with_name("uv"), folder / "venv/bin/python"
    subprocess.run([uv, "-q", "build", "--wheel", "--out-dir", folder, ROOT], check=True)
    subprocess.run([uv, "-q", "venv", "--python", sys.executable, folder / "venv"], check=True)
    wheel = f"{next(folder.glob('*.whl'))}[agents]"
    subprocess.run([uv, "-q", "pip", "install", "--python", python, wheel, *TEST_TOOLS], check=True)
    return str(python)


class Night(World):
    def __init__(self, folder, source):
        super().__init__(folder)
        self.source, self.taps, self.python = source, 0, install_wheel(folder)
        self.base = git(source, "rev-parse", BASE).decode().strip()
        self.check = f"PYTHONPATH=src {shlex.quote(self.python)} -m pytest -q --benchmark-disable"
        self.repo = clone(source, self.base, folder / "humanize")
        self.remote = self.add_remote()
        (folder / "check.sh").write_text(f'echo "$CODA_TASK_ID" >> {folder}/checks.log\n{self.check}\n')
        (folder / "checks.log").touch()
        self.repo_settings(setup=[SETUP], checks=[f"sh {folder}/check.sh"])
        self.plays |= {"plan": self.play_plan, "work": self.play_work, "compound": self.play_note}

    def play_plan(self, turn):
        request = turn.prompts[0].partition("<request>")[2].partition("</request>")[0].strip()
        if request == WHOLE:
            parts = [part.plan(self.source) | {"after": []} for part in PARTS]
            return answers.plan(title=WHOLE, goal=f"{WHOLE}.", files=[], risks=[], parts=parts)
        return answers.plan(**CHANGES[request].plan(self.source), risks=[])

    def play_work(self, turn):
        title = re.search(r"<plan>\n# (.*)", turn.prompts[0])[1]
        if "fail once it is put on the newest base" in turn.prompt:
            return answers.work(outcome="stuck", summary="The benchmarks call natural_list. Both can't hold.")
        done = answers.work(summary="Applied the patch.", commit_message=title)
        if len(turn.prompts) > 1:
            return done
        return next_move([Shell(CHANGES[title].command(self.source, self.folder)), done], turn)

    def play_note(self, _turn):
        return answers.note(action="skip", reason="Upstream's message says it all.")

    def wait(self, condition):
        def state():
            rows = [(task.id, task.status, task.delivery.landing, task.block) for task in self.tasks()]
            return "\n".join([*map(str, rows), self.output])

        return until(lambda: time.sleep(0.5) or condition(), state, PATIENCE_SECONDS)

    def tap(self, message, button):
        self.taps += 1
        self.slack.click(message, button)

    def type(self, command):
        self.taps += 1
        assert self.slack.slash(command).acked

    def events(self, kind):
        return [entry.event for entries in self.journals() for entry in entries if entry.type == kind]

    def evening(self):
        self.start()
        self.type("plan " + "\n".join(f"- {request}" for request in REQUESTS))
        self.wait(lambda: [task.status for task in self.tasks()] == ["review"] * len(REQUESTS))
        waiting = self.wait(self.slack.dms)[0]
        assert f"For the {len(REQUESTS)} plans above" in waiting.content
        self.settings(quiet_hours=hours(-1, 5))
        self.tap(waiting, "Approve and land all")

    def night(self):
        """Kill the bot once while agents work, and once while the queue checks a batch."""
        self.wait(lambda: len(self.turns("work")) >= 4)
        self.kill()
        self.start()
        self.wait(lambda: self.check_runs().count(QUEUE) >= 2)
        self.kill()
        self.start()
        self.wait(self.is_at_rest)

    def check_runs(self):
        """The task of each run of the check, as the check itself wrote down."""
        return (self.folder / "checks.log").read_text().split()

    def is_at_rest(self):
        return not self.processes() and all(
            task.block or (task.delivery.landing and task.delivery.landing.state in ("landed", "refused"))
            for task in self.tasks()
        )

    def morning(self):
        """End quiet hours, and return the message that comes."""
        self.settings(quiet_hours=hours(6, 7))
        return self.wait(lambda: [m for m in self.slack.dms() if "While you were away" in m.content])[0]

    def judge_base(self):
        """In a fresh clone, the checks must pass, and the files must be as if patched by hand."""
        fresh = clone(self.remote, "main", self.folder / "fresh")
        check = f"{SETUP} && {self.check} --color=no"
        passed = subprocess.check_output(check, shell=True, cwd=fresh, env=self.env, text=True)
        log = git(fresh, "log", "--first-parent", "--reverse", "--format=%s", f"{self.base}..").decode()
        print(f"The base got:\n\n{log}\nIn a fresh clone: {passed.splitlines()[-1]}")
        landed = [subject for subject in log.splitlines() if subject in CHANGES]
        by_hand = clone(self.source, self.base, self.folder / "by-hand")
        for title in landed:
            subprocess.run(
                CHANGES[title].command(self.source, self.folder), shell=True, cwd=by_hand, check=True
            )
        git(by_hand, "add", "--all")
        git(by_hand, "fetch", "-q", self.remote, "main")
        differing = git(by_hand, "diff", "--cached", "--name-only", "FETCH_HEAD").decode().split()
        assert [name for name in differing if not name.startswith("docs/plans/")] == []
        return landed


def main():
    source = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as folder, Night(Path(folder).resolve(), source) as night:
        started = time.monotonic()
        night.evening()
        evening_pings = len(night.slack.pings())
        night.night()
        night_pings, took = len(night.slack.pings()) - evening_pings, time.monotonic() - started
        message = night.morning()
        print(f"The morning's message:\n\n{message.content}\n")
        landed = night.judge_base()
        morning_pings = len(night.slack.pings()) - evening_pings - night_pings
        agent_runs = Counter(str(event.run.step) for event in night.events("agent_started"))
        model_runs = sum(len(night.turns(step)) for step in agent_runs)
        checks = night.check_runs()

        print(f"{len(REQUESTS)} requests took {took:.0f} s, and {night.taps} commands and taps.")
        print(
            f"Pings: {evening_pings} in the evening, {night_pings} at night, {morning_pings} in the morning."
        )
        print(f"Agent runs: {agent_runs.total()} {dict(agent_runs)}. The model saw {model_runs} start.")
        print(f"Check runs: {len(checks)}, of which {checks.count(QUEUE)} were the landing queue's.")

        left_out = [change.title for change in PAIR if change.title not in landed]
        assert (night_pings, morning_pings, len(left_out), night.slack.refusals) == (0, 1, 1, [])
        assert sorted(landed) == sorted(CHANGES.keys() - {HOLLOW.title, *left_out})
        assert all(title in message.content for title in (HOLLOW.title, *left_out))
        assert model_runs == agent_runs.total()


if __name__ == "__main__":
    main()
