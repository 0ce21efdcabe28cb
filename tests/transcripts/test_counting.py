import time

import pytest

from tests.transcripts.samples import (
    A,
    B,
    C,
    claude_file,
    codex,
    codex_file,
    codex_turn,
    prompt,
    reply,
    write,
)

LATER = "2026-03-11T12:00:00Z"


def test_a_message_repeated_over_lines_and_files_counts_once_at_its_largest(run):
    lines = [reply("part", id="msg_1", tokens=(10, output, 0, 0)) for output in (2, 2, 120)]
    write(claude_file(A), lines)
    write(claude_file(B), lines)
    for _ in range(2):
        run("import")
        assert run.totals() == (10, 120, 0, 0)


def test_a_message_that_grows_between_imports_is_corrected(run):
    write(claude_file(), [reply("a", id="m", tokens=(10, 2, 3, 4))])
    run("import")
    write(claude_file(), [reply("b", id="m", tokens=(10, 120, 3, 4))], "ab")
    run("import")
    assert run.totals() == (10, 120, 3, 4)


@pytest.mark.parametrize("order", [(B, A), (A, B)])
def test_a_fork_counts_only_its_own_calls_whichever_is_imported_first(run, order):
    history = [prompt("plant tulips", session=B), reply("planted", session=B, requestId="r")]
    write(claude_file(B), history)
    opened = {"type": "queue-operation", "timestamp": LATER, "sessionId": A}
    write(
        claude_file(A),
        [opened, *(one | {"sessionId": A} for one in history), reply("more", tokens=(5, 1, 0, 0))],
    )
    for session in order:
        run("import", claude_file(session))
    assert {row["id"]: (row["input"], row["turns"]) for row in run.json("list")} == {B: (10, 2), A: (5, 3)}
    assert run.found("tulips") == [(B, 1)]
    assert f"copies of some of its turns: {A}" in run("forget", B)
    assert run.totals() == (15, 3, 0, 0)


def test_subagents_count_once_wherever_their_usage_is_written(run):
    parent = reply("main", id="m1", requestId="r1", tokens=(100, 0, 0, 0))
    child = reply("child", id="m2", requestId="r2", tokens=(10, 0, 0, 0), isSidechain=True)
    only_nested = reply("gone", id="m3", tokens=(1, 0, 0, 0))
    nested = [{"type": "progress", "data": {"message": one}} for one in (child, only_nested)]
    write(claude_file(), [parent, *nested])
    aside = parent | {"requestId": "another", "isSidechain": True}
    write(claude_file().with_suffix("") / "subagents/agent-new.jsonl", [aside, child])
    write(claude_file().with_name("agent-old.jsonl"), [reply("flat", tokens=(1000, 0, 0, 0))])
    run("import")
    assert [(row["id"], row["input"], row["turns"]) for row in run.json("list")] == [(A, 1111, 1)]
    assert [turn["text"] for turn in run.json("show", A, "--subagent", "old")] == ["flat"]


def test_a_gateway_that_reuses_a_message_id_is_told_apart_by_the_request(run):
    write(claude_file(), [reply("a", id="m", requestId="1"), reply("b", id="m", requestId="2")])
    run("import")
    assert run.totals() == (20, 4, 0, 0)


@pytest.mark.parametrize("turn_ids", [("t1", "t2"), (None, None)])
def test_a_codex_fork_that_replays_its_parent_counts_once(run, turn_ids):
    first, second = turn_ids
    meta = codex("session_meta", id=B, cwd="/code/shop")
    write(codex_file(B), [meta, *codex_turn(first, "sow beans", [1, 2])])
    fork = [
        codex("session_meta", LATER, id=A, cwd="/code/shop", forked_from_id=B),
        meta | {"timestamp": LATER},
    ]
    fork += codex_turn(first, "sow beans", [1, 2], LATER) + codex_turn(second, "water", [3], LATER)
    write(codex_file(A), fork)
    run("import")
    assert [(row["day"], row["input"], row["cache_read"]) for row in run.json("usage")] == [
        ("2026-03-10", 120, 80),
        ("2026-03-11", 60, 40),
    ]
    assert run.found("beans") == [(B, 1)]


def test_a_codex_session_that_moves_to_the_archived_folder_is_the_same_one(run, home):
    path = write(codex_file(C), [codex("session_meta", id=C, cwd="/x"), *codex_turn("t", "hello", [1])])
    run("import")
    (home / ".codex/archived_sessions").mkdir()
    path.replace(home / ".codex/archived_sessions" / path.name)
    assert "New: 0 bytes" in run("import")
    assert run.totals() == (60, 20, 0, 40)


def test_usage_groups_by_local_day_and_filters(run, monkeypatch):
    write(claude_file(A), [reply("x", at="2026-03-10T18:10:00Z"), reply("y", at="2026-03-10T18:20:00Z")])
    write(claude_file(B), [reply("z", session=B, cwd="/code/blog", model="haiku", tokens=(1, 1, 1, 1))])
    run("import")
    try:
        with monkeypatch.context() as patch:
            patch.setenv("TZ", "NPT-5:45")
            time.tzset()
            assert [(r["day"], r["input"]) for r in run.json("usage")] == [
                ("2026-03-10", 11),
                ("2026-03-11", 10),
            ]
            assert run.totals("--until", "2026-03-10")[0] == 11
            assert run.totals("--since", "2026-03-11")[0] == 10
    finally:
        time.tzset()
    rows = run.json("usage", "--by", "repo", "--by", "MODEL")
    assert [(r["repo"], r["model"], r["input"]) for r in rows] == [
        ("/code/blog", "haiku", 1),
        ("/code/shop", "claude-opus-5", 20),
    ]
    assert run.totals("--model", "Haiku") == run.totals("--repo", "/code/blog") == (1, 1, 1, 1)
    assert run("usage").splitlines()[-1].split() == ["Total", "21", "5", "1", "1"]
    assert "like 2026-03-31" in run("usage", "--since", "10/03/2026", ok=False)
