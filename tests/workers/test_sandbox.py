"""Shell jobs on a worker: its sandbox, their artifacts, and a fresh worktree for each new path."""

import pytest

from codabot.config.files import LiveFile
from codabot.config.settings import UserSettings
from codabot.git.repository import Repository
from codabot.git.worktree import Worktree
from codabot.loop.host import Job
from codabot.workers import artifacts
from codabot.workers.host import RemoteHost
from tests.support.waiting import until


@pytest.mark.thorough
def test_a_workers_jobs_are_confined_fresh_and_send_back_artifacts(fleet, world):
    (ash,) = fleet.start("ash")
    settings = LiveFile(world.home / ".config/coda/config.yaml", UserSettings)
    host, folders = RemoteHost(settings, settings.get().workers), []

    def run(worktree, shell, **fields):
        folders.append(folder := world.folder / "runs/task" / str(len(folders)))
        Job(60, shell=shell, setup=["echo set up >> installed"], setup_limit=60, **fields).write(folder)
        return host.run(folder, worktree, lambda: False), (folder / "stdout").read_text()

    first, second = (Worktree(Repository.around(world.repo), world.folder / n / "clean") for n in "ab")
    for worktree in (first, second):
        worktree.open("main")
    ended, output = run(
        first,
        f"""touch taint {ash.clone}/canary ~/canary; cd "$CODA_ARTIFACTS"; mkdir shots; echo png > shots/a.png
        ln -s {ash.clone}/calc.py link; head -c 2000000 /dev/urandom > large""",
        sandbox="strict",
    )
    assert (ended.ok, ended.unconfined, list(ash.home.rglob("canary"))) == (True, "", [])
    assert [path.name for path in (folders[0] / "artifacts").rglob("*")] == ["shots", "a.png"]
    assert "Artifacts that were not kept: 1." in output

    first.remove()
    ash.settings(workers=fleet.settings, sandbox="off")
    ended, output = run(second, "cat installed; test ! -e taint")
    assert (ended.ok, output) == (True, "set up\n") and "sandbox: off" in ended.unconfined
    ash.stop()
    ash.start().wait()
    until(
        lambda: len(world.git("worktree", "list", cwd=ash.clone).splitlines()) == 2, "the first to be removed"
    )


def test_artifacts_are_limited_and_written_nowhere_else(tmp_path):
    (folder := tmp_path / "worker/artifacts").mkdir(parents=True)
    for number in range(101):
        (folder / str(number)).write_bytes(b"\x89\xff")
    (folder / "outside").symlink_to(tmp_path)
    files, left = artifacts.gather(folder.parent)
    assert (len(files), left, len(artifacts.gather(folder.parent, 7)[0])) == (100, 1, 3)

    names = ("artifacts/../stray", f"artifacts/{tmp_path}/stray", "stray", "artifacts/")
    artifacts.install(files | dict.fromkeys(names, b""), tmp_path / "run")
    assert [path.read_bytes() for path in tmp_path.glob("run/*/*")] == [b"\x89\xff"] * 100
    assert not (tmp_path / "stray").exists() and not (tmp_path / "run/stray").exists()
