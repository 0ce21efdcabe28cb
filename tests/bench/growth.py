"""How cost grows with the job: many files from `setup`, a large file, many finished tasks, endless output.

    python -m tests.bench.growth [files] [large] [tasks] [output]

Each ratio is of two runs of the real commands or the real bot, with a fake agent. It exits with 1 if a
target is missed. Linux only: the memory figure is the largest of the bot and all that it started.
"""

import os
import resource
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import psutil

from codabot.state import journal
from tests.support import answers, fake_agent
from tests.support.world import World

AGENT = f"""
if '"findings"' in " ".join(sys.argv):
    result(structured_output={answers.review().obj!r})
elif '"prevention"' in " ".join(sys.argv):
    result(structured_output={answers.note().obj!r})
elif '"risks"' in " ".join(sys.argv):
    result(structured_output={answers.plan().obj!r})
else:
    pathlib.Path("test_calc.py").write_text("def test_add(): pass")
    with open("rows.csv", "w") as file:
        file.writelines(f"{{n:09}},{{n * 7919 % 10**9:09}},{{'x' * 79}}\\n" for n in range(ROWS))
    done()
"""
MAKE_FILES = "mkdir out && cd out && seq -f 'file-%g.js' {count} | xargs touch"


def files_from_setup(world, count):
    """CPU seconds from approval to the end."""
    fake_agent.install(world, "done()")
    world.repo_settings(setup=[MAKE_FILES.format(count=count)], checks=["true"])
    task = world.adopt("--quick")
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    world.cli("approve", task.id)
    seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
    assert (world.task.status, world.task.change.files) == ("completed", 1)
    return seconds


def large_file(world, rows):
    """Peak MiB over a whole task in Slack. A row has 100 bytes."""
    fake_agent.install(world, AGENT.replace("ROWS", str(rows)))
    bot = world.start()
    world.slack.click(world.ask_in_slack(), "Approve")
    task = world.until("completed")
    world.card("Completed")
    assert task.lesson.note
    assert int(world.git("cat-file", "-s", f"{task.branch}:rows.csv")) == rows * 100
    wait_until_quiet(bot)
    bot.terminate()
    return os.wait4(bot.pid, 0)[2].ru_maxrss / 1024


def finished_tasks(world, count):
    """CPU seconds until start-up is quiet. The tasks are copies of a real one, each with its own branch."""
    fake_agent.install(world, "done()")
    world.add_remote()
    world.cli("approve", world.adopt("--quick").id)
    task, folder = world.task, world.repo_state() / "journals"
    entries, refs = world.entries(), []
    for number in range(1, count):
        name = f"{task.id}-{number:05}"
        text = b"".join(journal.encode(replace(entry, id=number * 100 + entry.id)) for entry in entries)
        (folder / f"{name}.jsonl").write_bytes(text.replace(task.id.encode(), name.encode()))
        refs.append(f"create refs/heads/coda/{name} {task.change.head}\n")
    subprocess.run(
        ["git", "update-ref", "--stdin"], input="".join(refs), text=True, cwd=world.repo, check=True
    )
    world.cli("rebuild")
    assert world.json("status", f"{task.id}-{count - 1:05}")[0]["status"] == "completed"
    return wait_until_quiet(world.start(), at_least=7)


def wait_until_quiet(bot, at_least=0):
    """Returns the bot's CPU seconds, with its children's, once a second passes with almost none."""
    time.sleep(at_least)
    process, before = psutil.Process(bot.pid), -1.0
    while (now := sum(process.cpu_times()[:4])) - before > 0.03 or process.children():
        before = now
        time.sleep(1)
    return now


def endless_output(world, check):
    """MB of state after a task whose check prints like this through every rerun and fix round."""
    runs = fake_agent.install(world, "done()")
    world.repo_settings(checks=[f"grep -q 'a - b' calc.py || {{ {check}; }}"])
    world.cli("approve", world.adopt("--quick").id, ok=False)
    assert world.task.status == "blocked"
    assert len(runs()) > 1
    return sum(path.lstat().st_size for path in world.state.rglob("*")) / 1e6


def measure(function, argument):
    with tempfile.TemporaryDirectory() as folder, World(Path(folder)) as world:
        return function(world, argument)


def ratio(title, function, sizes, unit, target):
    large, small = (measure(function, size) for size in sizes)
    print(
        f"{title}: {large:.1f} against {small:.1f} {unit} = {large / small:.2f}x (target: at most {target}x)"
    )
    return large / small <= target


def output():
    kept = [measure(endless_output, check) for check in ("yes", "yes | head -c 100000000; false")]
    print(
        f"Kept of a check that never ends: {kept[0]:.1f} MB; that prints 100 MB and fails: {kept[1]:.1f} MB"
    )
    return max(kept) < 50


BENCHMARKS = {
    "files": lambda: ratio("30,000 files and 3,000", files_from_setup, (30_000, 3_000), "CPU s", 10),
    "large": lambda: ratio("A 97 MB file and a small one", large_file, (970_000, 10), "MiB", 2),
    "tasks": lambda: ratio("2,000 finished tasks and 200", finished_tasks, (2000, 200), "CPU s", 2),
    "output": output,
}


def main():
    met = [BENCHMARKS[name]() for name in sys.argv[1:] or BENCHMARKS]
    print(f"Load: {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores")
    sys.exit(0 if all(met) else 1)


if __name__ == "__main__":
    main()
