import gzip
import hashlib
import io
import json
import shutil
import tarfile

import pytest

from codabot.config import paths
from codabot.transcripts.archive import Archive, Origin
from codabot.transcripts.layout import Layout
from codabot.transcripts.records import SessionKey
from tests.transcripts.samples import A, B, C, claude_file, contents, prompt, reply, write


@pytest.fixture
def exported(run, home):
    """A bundle, with the archive that it came from gone."""
    for session in (A, B, C):
        write(claude_file(session), [prompt("hello", session=session), reply("hi", session=session)])
    run("import")
    run("forget", C)
    run("export", home / "bundle.tar.gz")
    shutil.move(paths.data_dir(), home / "old")
    return home / "bundle.tar.gz"


def members(path):
    with tarfile.open(path) as tar:
        return {member.name: tar.extractfile(member).read() for member in tar}


def pack(files, *, sums=True):
    if sums:
        listed = [name for name in files if name not in ("bundle.json", "SHA256SUMS")]
        text = "".join(f"{hashlib.sha256(files[name] or b'').hexdigest()}  {name}\n" for name in listed)
        files = {name: files[name] for name in ("bundle.json", *listed)} | {"SHA256SUMS": text.encode()}
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w:gz") as tar:
        for name, data in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(data or b"")
            if data is None:
                member.type, member.linkname = tarfile.SYMTYPE, "../../elsewhere"
            tar.addfile(member, io.BytesIO(data or b""))
    return out.getvalue()


def test_a_restore_is_identical_and_can_be_repeated(run, home, exported):
    assert "in 2 sessions" in run("restore", "-", input=exported.read_bytes())
    assert contents(paths.data_dir() / "archive") == contents(home / "old/archive")
    assert run.totals() == (20, 4, 0, 0)
    assert "0 bytes" in run("restore", exported)
    assert "New: 0 bytes" in run("import")


def test_a_session_that_goes_on_after_a_restore_is_not_doubled(run, exported):
    run("restore", exported)
    write(claude_file(A), [reply("more")], "ab")
    run("import")
    assert [turn["text"] for turn in run.json("show", A)] == ["hello", "hi", "more"]
    assert run.totals() == (30, 6, 0, 0)


def test_one_session_can_be_exported(run, home, exported):
    run("restore", exported)
    run("export", home / "one.tar.gz", "--session", B[:4])
    assert {name.split("/")[1] for name in members(home / "one.tar.gz") if "/" in name} == {B}


def test_a_bad_bundle_is_refused_before_anything_changes(run, home, exported):
    good, files = exported.read_bytes(), members(exported)
    chunk = next(name for name in files if name.endswith(".zst"))
    outside = ["../escaped", f"{home}/escaped", f"claude/../../escaped/{chunk.split('/')[2]}", f"{chunk}\n"]
    cases = [
        (pack(files | {"bundle.json": json.dumps({"format": 2}).encode()}), "Upgrade codabot"),
        (pack(files | {"bundle.json": b"[]"}), "didn't write it"),
        (pack(files | {chunk: files[chunk][:-1] + b"?"}), "is damaged"),
        (pack({name: data for name, data in files.items() if name != chunk}, sums=False), "checksums"),
        (pack({name: data for name, data in files.items() if name != "SHA256SUMS"}, sums=False), "checksums"),
        (pack(files | {"late": b""}, sums=False), "follows"),
        (pack(files | {chunk: None}), "is a link"),
        *((pack(files | {name: b"x"}), "not a file of an archive") for name in outside),
        *((good[:size], "damaged") for size in (0, 20, len(good) // 2, len(good) - 1)),
        *((good[:at] + bytes([good[at] ^ 0xFF]) + good[at + 1 :], "") for at in range(10, len(good), 61)),
        (gzip.compress(b"plain text"), "not a bundle"),
    ]
    for data, cause in cases:
        said = run("restore", "-", input=data, ok=False)
        assert cause in said
        assert "Nothing was changed" in said
        assert not any(contents(paths.data_dir()).values())
    assert not list(home.rglob("escaped"))


@pytest.mark.parametrize(
    "path", ["projects/../../escaped.jsonl", "settings.json", "projects/x/memory/MEMORY.md"]
)
def test_a_restored_session_can_be_extracted_only_as_a_transcript(run, home, path):
    source = write(home / "source", [prompt("hello")])
    with source.open("rb") as file:
        Archive(Layout(paths.data_dir())).store(SessionKey("claude", A), "name", Origin(path, "", ""), file)
    assert "doesn't belong to a transcript" in run("extract", A, ok=False)
    assert not (home / ".claude").exists()
