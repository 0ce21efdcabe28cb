"""A run's output is bounded on disk, and waits out a full one."""

import json
import os
import subprocess
import sys

import pytest

from codabot.runner.supervisor import END_BYTES, START_BYTES, Recorder
from tests.support import fake_agent
from tests.support.waiting import need, until


def test_a_flood_keeps_its_start_and_end_in_a_file_that_only_grows(site):
    site.open()
    seen = []

    def look():
        seen.extend(path.read_text() for path in site.state.glob("runs/*/*/stdout"))
        if seen and "left out" in seen[-1]:
            (site.tree / "seen").touch()

    ran = site.run("seq 5000000; until test -e seen; do sleep 0.02; done; echo the end", look)

    lines = ran.output.splitlines()
    assert (lines[0], lines[-2:]) == ("1", ["5000000", "the end"])
    assert len(ran.output) < 2_000_000 and all(ran.output.startswith(earlier) for earlier in seen)
    left_out = sum(int(line[1:].split()[0].replace(",", "")) for line in lines if line.startswith("["))
    kept = sum(len(line) + 1 for line in lines if line.isdecimal())
    assert kept + left_out == 38_888_896
    assert len(site.ok(f"head -c {START_BYTES + END_BYTES} /dev/zero")) == START_BYTES + END_BYTES


@pytest.mark.parametrize("read_size", [1000, 4096, 65536, START_BYTES + 1])
def test_long_output_is_cut_only_between_lines_however_it_arrives(tmp_path, read_size):
    """Half of a secret would not be redacted."""
    output = b"password=hunter2hunter2\n" * 150_000
    recorder = Recorder(str(tmp_path / "stdout"), shorten=True)
    for start in range(0, len(output), read_size):
        recorder.take(output[start : start + read_size])
    os.close(recorder.inlet)
    recorder.run()
    os.close(recorder.pipe)

    lines = (tmp_path / "stdout").read_text().splitlines()
    assert {line for line in lines if line and "left out" not in line} == {"password=hunter2hunter2"}
    assert len(lines) < 100_000


@pytest.mark.thorough
@pytest.mark.skipif(sys.platform != "linux", reason="needs a mount namespace")
def test_an_answer_that_arrives_while_the_disk_is_really_full_is_paid_for_once(sandboxed, world):
    """The bot runs with its state folder on a 4 MB tmpfs, which the agent fills before it answers."""
    filler, answered = world.state / "filler", world.folder / "answered"
    runs = fake_agent.install(
        world,
        f"""
        fix()
        subprocess.run("cat /dev/zero > {filler}", shell=True, stderr=subprocess.DEVNULL)
        result(structured_output={{"outcome": "done", "summary": "word " * 1200, "commit_message": "Fix"}})
        pathlib.Path("{answered}").touch()
        """,
    )
    world.write({"fix.md": "# Make add() add\n\nChange the operator.\n"}, world.folder)
    world.state.mkdir(parents=True)
    script = f"""coda() {{ {sys.executable} -m codabot "$@"; }}
        coda work --quick {world.folder}/fix.md >&2
        (until test -e {answered}; do sleep 0.02; done; sleep 2; rm {filler}) &
        coda approve make-add >&2; wait; coda status --json"""
    small = [need("bwrap"), "--dev-bind", "/", "/", "--size", "4000000", "--tmpfs", str(world.state)]
    done = subprocess.run(
        [*small, "bash", "-c", script], cwd=world.repo, env=world.env, capture_output=True, text=True
    )
    until(answered.exists)
    assert ([row["status"] for row in json.loads(done.stdout)], len(runs())) == (["completed"], 1), (
        done.stderr
    )
