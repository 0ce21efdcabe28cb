"""Attaching files to a request, and giving its text on standard input."""

from pathlib import Path

import pytest

from codabot.service import attachments


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_dash_reads_the_request_from_standard_input(local, encoding):
    local.service.paused = True
    local.cli("plan", "--quick", "-", stdin="Größe - fix it\r\n\r\nMore.\r\n".encode(encoding))
    assert (local.task.request, local.task.quick) == ("Größe - fix it\n\nMore.", True)


def test_bad_input_starts_no_task(local):
    (big := local.folder / "big.log").write_bytes(b"x" * (attachments.LARGEST_BYTES + 1))
    for arguments, stdin, said in (
        (["-"], "", "nothing to go on"),
        (["-"], b"\x89PNG\xff", "not UTF-8"),
        (["-"], "x" * 2_000_000, "over 1,000,000 bytes"),
        (["--attach", "-", "-"], "x", "only once"),
        (["--attach", "missing.png", "x"], "", "does not exist"),
        (["--attach", big, "x"], "", "`big.log` is over 10 MB"),
        ([*["--attach", "calc.py"] * 11, "x"], "", "the limit is 10"),
    ):
        assert said in local.cli("plan", *arguments, stdin=stdin, ok=False).stderr
    assert local.tasks() == []


def test_the_planner_is_given_the_attached_files_on_the_chosen_base(local):
    local.git("branch", "release")
    (shot := local.folder / "My Shot.PNG").write_bytes(b"\x89PNG")
    local.cli("plan", "--base", "release", "--attach", shot, "--attach", "-", "fix this", stdin="A trace")
    kept = {Path(path).name: Path(path).read_bytes() for path in local.task.attachments}
    assert kept == {"1-my-shot.png": b"\x89PNG", "2-stdin.txt": b"A trace"}
    assert all(path in local.runs("plan")[0].prompt for path in local.task.attachments)
    assert local.task.base_branch == "release"


def test_the_pages_form_keeps_to_the_limits(stage):
    def submit(files):
        return stage.http.post("/ui/tasks", data={"text": "x"}, files=[("files", file) for file in files])

    assert "over 10 MB" in submit([("a.log", b"x" * (attachments.LARGEST_BYTES + 1))]).json()["error"]
    assert "the limit is 10" in submit([("a.log", b"x")] * 11).json()["error"]
    assert stage.http.get("/api/tasks").json()["items"] == []
    submit([("../../a.log", b"one"), ("../../a.log", b"two"), ("", b"")]).raise_for_status()
    _, task = stage.service.find("x")
    kept = [Path(path) for path in task.attachments]
    assert stage.http.get(stage.page(task, "attachment"), params={"name": kept[1].name}).content == b"two"
    assert stage.http.get(stage.page(task, "attachment"), params={"name": "../x"}).status_code == 404
    assert [(path.parent.parent, path.read_bytes()) for path in kept] == [
        (stage.repo.attachments, b"one"),
        (stage.repo.attachments, b"two"),
    ]
