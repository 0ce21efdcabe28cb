"""The tutorial's commands do what it says, as they are written there."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from codabot.demo.model_server import Shell, WriteFile
from tests.support import answers
from tests.support.world import FIXED

TUTORIAL = Path(__file__).parents[2] / "docs/tutorial.md"
ADD_TEST = r"printf '\n    def test_sum(self):\n        self.assertEqual(add(2, 3), 5)\n' >> test_calc.py"


@pytest.mark.thorough
def test_the_tutorial_ends_in_a_proven_change_on_main(world):
    world.plays["work"] = [WriteFile("calc.py", FIXED), Shell(ADD_TEST), answers.work()]
    script = "".join(re.findall(r"```sh\n(.*?)```", TUTORIAL.read_text(), re.DOTALL))
    env = world.env | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{world.env['PATH']}"}

    done = subprocess.run(["sh", "-ec", script], cwd=world.folder, env=env, capture_output=True, text=True)

    assert done.returncode == 0, done.stdout + done.stderr
    assert "Ready to land · verified" in done.stdout and "Its tests fail without the change" in done.stdout
    assert "Ran 2 tests" in done.stderr
    assert world.git("show", "main:calc.py", cwd=world.folder / "practice") == FIXED.strip()
