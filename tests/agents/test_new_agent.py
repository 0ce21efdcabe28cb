"""The recipe in docs/internals/extending.md: a new agent is one package, and one line in the registry."""

import json
import shutil
import sys
from pathlib import Path

import pytest

import codabot
from codabot.demo.script import HEADINGS
from tests.agents.machine import write
from tests.support import answers
from tests.support.world import FIXED

AGENT = """
from codabot.agents.agent import Agent


class Parrot(Agent):
    name = "parrot"
    install = "Install it."
    sign_in = "It needs no account."
    final_events = ["answer"]

    def signed_out(self):
        return False

    def has_sandbox(self):
        return True

    def command(self, call, policy, folder):
        return [self.binary], {}

    def interactive(self, session):
        return [self.binary]

    def read(self, event, report):
        report.session, report.responded, report.answer = "one", True, event["answer"]

    def transcribe(self, event):
        return ["Repeating an answer"]


AGENT = Parrot()
"""
PROGRAM = """#!{python}
import json, pathlib, sys
if "--version" in sys.argv:
    sys.exit(print("1.0.0"))
step = {headings!r}[sys.stdin.readline().strip()]
if step == "work":
    pathlib.Path("calc.py").write_text({fixed!r})
print(json.dumps({{"type": "answer", "answer": {answers!r}[step]}}))
"""


@pytest.mark.thorough
def test_a_third_agent_with_no_transcript_reader_does_a_whole_task(world, tmp_path):
    shutil.copytree(Path(codabot.__file__).parent, package := tmp_path / "source/codabot")
    write(package, {"agents/parrot/__init__.py": "", "agents/parrot/agent.py": AGENT})
    registry = package / "tasks/agents.py"
    registry.write_text(registry.read_text().replace("\n}", '\n    "parrot": "Parrot",\n}', 1))

    given = {
        "plan": answers.plan(),
        "work": answers.work(),
        "review": answers.review(),
        "compound": answers.note(),
    }
    said = {step: answer.obj for step, answer in given.items()}
    program = PROGRAM.format(python=sys.executable, headings=HEADINGS, fixed=FIXED, answers=said)
    write(tmp_path, {"bin/parrot": program})
    (tmp_path / "bin/parrot").chmod(0o755)
    world.env |= {"PYTHONPATH": str(package.parent), "PATH": f"{tmp_path / 'bin'}:{world.env['PATH']}"}
    world.settings(agents={"routing": dict.fromkeys(given, "Parrot")})

    world.cli("plan", "make add() add")
    (task,) = world.json("status")
    world.cli("approve", task["id"])
    assert world.json("status")[0]["status"] == "completed"
    assert world.git("show", f"{task['branch']}:calc.py") == FIXED.strip()
    runs = json.dumps(world.json("runs"))
    assert all(step in runs for step in given) and "parrot" in runs and not world.model.turns
    assert "Repeating an answer" in world.cli("logs", task["id"]).stdout
    assert world.json("transcripts", "list", "--agent", "parrot") == []
    found = {row["subject"]: row["status"] for row in world.json("doctor")}
    assert found["parrot"] == found["parrot guidance"] == "ok"
