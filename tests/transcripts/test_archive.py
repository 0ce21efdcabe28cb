import shutil
import stat
from concurrent.futures import ThreadPoolExecutor

import pytest
import zstandard

from codabot.config import paths
from codabot.transcripts import archive
from codabot.transcripts.api import Transcripts
from codabot.transcripts.index import Index
from tests.transcripts.samples import A, B, claude_file, contents, encode, prompt, reply, write


def chunks():
    return sorted((paths.data_dir() / "archive").rglob("*.zst"))


def test_a_growing_file_costs_only_its_new_bytes_and_plain_zstd_reads_the_archive(run):
    path = write(claude_file(), [prompt("one"), {"type": "unheard-of"}])
    run("import")
    before = contents(paths.data_dir() / "archive")
    assert "New: 0 bytes in 0 sessions, 0 turns" in run("import")
    write(path, [added := encode([reply("two")])], "ab")
    assert f"New: {len(added)} bytes in 1 session, 1 turn" in run("import")
    assert before.items() < contents(paths.data_dir() / "archive").items()
    packed = b"".join(chunk.read_bytes() for chunk in chunks())
    assert (
        zstandard.ZstdDecompressor().stream_reader(packed, read_across_frames=True).read()
        == path.read_bytes()
    )


def test_a_rewritten_or_deleted_file_loses_nothing(run, home):
    kept, dropped = prompt("kept"), prompt("apple")
    first = write(claude_file(), [kept, dropped]).read_bytes()
    run("import")
    second = write(claude_file(), [first.replace(b"apple", b"peach")]).read_bytes()
    run("import")
    write(claude_file(), [kept])
    assert "New: 0 bytes" in run("import")
    claude_file().unlink()
    for command in ("import", "reindex"):
        run(command)
        assert [turn["text"] for turn in run.json("show", A)] == ["kept", "apple", "peach"]
    run("extract", A, home / "out")
    name = f"projects/-code-shop/{A}.jsonl"
    assert contents(home / "out") == {name: second, f"{name}.1": first}


@pytest.fixture
def long_file(run, monkeypatch):
    monkeypatch.setattr(archive, "CHUNK_BYTES", 1000)
    monkeypatch.setattr(archive, "_TAIL_BYTES", 1000)
    path = write(claude_file(), [prompt(f"turn {number}.") for number in range(200)])
    run("import")
    return path


def test_a_long_file_that_grows_is_not_read_again(run, long_file, monkeypatch):
    hashed, digest = [], archive._digest
    monkeypatch.setattr(archive, "_digest", lambda data: hashed.append(len(data)) or digest(data))
    write(long_file, [reply("more")], "ab")
    assert "1 turn" in run("import")
    assert sum(hashed) < 4000 < long_file.stat().st_size / 5


@pytest.mark.parametrize(
    ("edit", "grows", "replaced"),
    [(b"gone.", True, False), (b"turn xyz.", False, False), (b"turn xyz.", True, True)],
)
def test_an_edit_in_the_middle_of_a_long_file_makes_a_new_version(
    run, home, long_file, edit, grows, replaced
):
    first = long_file.read_bytes()
    second = first.replace(b"turn 100.", edit) + encode([reply("more")] * grows)
    write(long_file.with_suffix(".new") if replaced else long_file, [second]).replace(long_file)
    run("import")
    run("extract", A, home / "out")
    assert sorted(contents(home / "out").values()) == sorted([first, second])


def test_extract_gives_a_deleted_session_back_to_its_cli_and_overwrites_nothing(run, home):
    write(claude_file(), [prompt("hello")])
    write(claude_file().with_suffix("") / "subagents/agent-1.meta.json", [b"{}"])
    write(claude_file().with_suffix("") / "tool-results/long.txt", [b"\xff\0 output"])
    original = contents(home / ".claude")
    run("import")
    shutil.rmtree(home / ".claude")
    assert f"cd /code/shop && claude --resume {A}" in run("extract", A)
    assert contents(home / ".claude") == original
    claude_file().write_text("newer")
    run("extract", A)
    assert claude_file().read_text() == "newer"


def test_everything_is_private_to_the_user(run):
    write(claude_file(), [prompt("hello")])
    run("import")
    everything = [paths.data_dir(), *paths.data_dir().rglob("*")]
    assert [path for path in everything if stat.S_IMODE(path.stat().st_mode) & 0o077] == []


@pytest.mark.parametrize(
    "harm",
    [
        lambda path: path.unlink(),
        lambda path: path.write_bytes(b"rubbish" * 999),
        lambda path: path.write_bytes(path.read_bytes()[:16384].ljust(path.stat().st_size, b"\xaa")),
    ],
    ids=["deleted", "overwritten", "rotten"],
)
def test_the_index_is_rebuilt_from_the_archive(run, harm):
    write(claude_file(), [prompt("hello"), reply("hi")])
    run("import")
    claude_file().unlink()
    listed = run.json("list")
    harm(paths.data_dir() / "transcripts.db")
    assert run.json("list") == listed
    assert run.found("hello") == [(A, 1)]


def test_an_import_that_dies_before_it_commits_is_caught_up_by_the_next_read(run, monkeypatch):
    write(claude_file(B), [prompt("earlier", session=B)])
    run("import")
    write(claude_file(), [prompt("hello")])
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Index, "commit", lambda _: 1 / 0)
        run("import")
    claude_file().unlink()
    assert run.found("hello") == [(A, 1)]


def test_a_damaged_chunk_is_reported_and_made_good_from_its_source(run):
    write(claude_file(A), [prompt("hello")])
    write(claude_file(B), [prompt("other", session=B)])
    run("import")
    chunks()[0].write_bytes(chunks()[0].read_bytes()[:-9])
    assert "is damaged" in run("reindex", ok=False)
    assert run.found("other") == [(B, 1)]
    run("import")
    assert run.found("hello") == [(A, 1)]


def test_writers_take_turns(run):
    path = write(claude_file(), [])

    def append_and_import(number):
        write(path, [prompt(f"turn {number}")], "ab")
        with Transcripts().recorder() as recorder:
            recorder.take([path])

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(append_and_import, range(12)))
    assert sorted(turn["text"] for turn in run.json("show", A)) == sorted(f"turn {n}" for n in range(12))


@pytest.mark.parametrize("pattern", ["/code/client", "/code/cli*", "client/", "/code"])
def test_an_excluded_project_is_never_archived(run, configure, pattern):
    configure(f"transcripts: {{exclude: ['{pattern}']}}")
    write(claude_file(A), [prompt("private", cwd="/code/client/api")])
    write(claude_file(A).with_suffix("") / "tool-results/1.txt", [b"private"])
    write(claude_file(B), [prompt("public", session=B, cwd="/open/client-kit")])
    assert "2 files left out: excluded" in run("import")
    assert [path.parent.name for path in chunks()] == [B]


def test_a_session_that_is_archived_before_it_names_its_folder_is_still_found_by_repo(run):
    write(claude_file(A), [{"type": "queue-operation", "operation": "enqueue", "sessionId": A}])
    run("import")
    write(claude_file(A), [prompt("zebrafish", cwd="/code/late"), reply("ok")], "ab")
    for command in ("import", "reindex"):
        run(command)
        assert [(row["id"], row["repo"]) for row in run.json("list")] == [(A, "/code/late")]


def test_forget_leaves_no_trace_and_nothing_brings_the_session_back(run, home):
    write(claude_file(A), [prompt("zebrafish"), reply("ok")])
    write(claude_file(B), [prompt("goldfish", session=B)])
    run("import")
    run("export", home / "before.tar.gz")
    assert f"{claude_file(A)} is still there" in run("forget", A[:8])
    write(claude_file(A), [prompt("zebrafish again")], "ab")
    for command in (["import"], ["restore", home / "before.tar.gz"], ["reindex"]):
        assert not [data for data in contents(paths.data_dir()).values() if b"zebrafish" in data]
        run(*command)
        assert [row["id"] for row in run.json("list")] == [B]
    assert run.totals() == (0, 0, 0, 0)
    assert run.found("goldfish") == [(B, 1)]
    run("forget", B, "--source")
    assert (chunks(), claude_file(B).exists(), claude_file(A).exists()) == ([], False, True)
