import subprocess

import pytest

from codabot.transcripts.api import Transcripts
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
    tool,
    write,
)


@pytest.fixture
def archived(run):
    talk = [prompt("<command-name>/clear</command-name>"), prompt("Fix the flaky checkout test")]
    talk += tool(
        "Edit", {"file_path": "/code/shop/cart.py", "new_string": "retry()"}, "```\n\x1b[31mflaky ok"
    )
    talk += [reply("The checkout was racing. 支付失败了"), prompt("Earlier: flaky", isCompactSummary=True)]
    write(claude_file(A), talk)
    meta = codex("session_meta", id=B, cwd="/code/my blog", git={"branch": "draft"})
    write(codex_file(B), [meta, *codex_turn("t", "Write about flaky pastry", [1], "2026-03-12T09:00:00Z")])
    run("import")


def test_an_empty_archive_answers_outside_any_repo(run):
    assert run.json("list") == run.json("usage") == run.json("search", "x") == []
    assert "transcripts import" in run("list")
    assert "There are no transcripts" in run("import")
    assert "transcripts list" in run("show", "abc", ok=False)


def test_list_gives_the_latest_first_with_titles_and_resume_commands(run, archived):
    assert [(row["title"], row["branch"], row["resume"]) for row in run.json("list")] == [
        ("Write about flaky pastry", "draft", f"cd '/code/my blog' && codex resume {B}"),
        ("Fix the flaky checkout test", "main", f"cd /code/shop && claude --resume {A}"),
    ]
    assert "There are more" in run("list", "--limit", 1)
    assert "Give more of the id" in run("show", "4000", ok=False)


def test_a_shell_command_is_titled_as_it_was_typed(run):
    write(claude_file(), [prompt("<bash-input>make test</bash-input>")])
    run("import")
    assert [row["title"] for row in run.json("list")] == ["!make test"]


def test_show_tells_turns_apart_and_keeps_their_text_as_text(run, archived):
    kinds = ["context", "prompt", "tool_call", "tool_result", "reply", "summary"]
    assert [turn["kind"] for turn in run.json("show", A)] == kinds
    assert "### 4. Tool result: Edit\n\n````\n```\nflaky ok\n````" in run("show", A, "--markdown")
    readable = run("show", A, "--from", 5, "--limit", 1)
    assert "Edited:     cart.py" in readable
    assert "5. Agent" in readable
    assert "6. Summary" not in readable


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (["races"], [(A, 5)]),
        (["flaky", "checkout"], [(A, 2)]),
        (['"checkout flaky"'], []),
        (["past*"], [(B, 1)]),
        (["失败"], [(A, 5)]),
        (["flaky", "--agent", "Codex"], [(B, 1)]),
        (["flaky", "--branch", "draft"], [(B, 1)]),
        (["flaky", "--since", "2026-03-11"], [(B, 1)]),
        (["flaky", "--since", "2026/3/11"], [(B, 1)]),
        (["--pastry"], [(B, 1)]),
        (["flaky", "--repo", "/code/shop", "--kind", "prompt"], [(A, 2)]),
        (["flaky", "--session", "aaaa", "--tool", "edit"], [(A, 4)]),
        (["--file", "cart.py"], [(A, 3)]),
    ],
)
def test_search_finds_the_turn(run, archived, words, expected):
    assert run.found(*words) == expected


def test_what_is_typed_is_never_query_syntax(run, archived):
    for text in ['"', "a:b", "C++", "NEAR(", "*", "x OR", "'; DROP", "\udcff", "_", "^a"]:
        assert run.found(text) == []
    assert run.found("(flaky)", "checkout?") == [(A, 2)]
    assert "over 1,000 characters" in run("search", "x " * 600, ok=False)


def test_a_worktree_and_a_subfolder_belong_to_their_repo(run, home):
    repo = home / "shop"
    git = ["git", "-c", "user.name=T", "-c", "user.email=t@example.com", "-C", repo]
    subprocess.run(["git", "init", "-q", repo], check=True)
    subprocess.run([*git, "commit", "-q", "--allow-empty", "-m", "Start"], check=True)
    subprocess.run([*git, "worktree", "add", "-q", home / "side"], check=True)
    write(claude_file(A), [prompt("one", cwd=str(repo / "src"))])
    write(claude_file(B), [prompt("two", session=B, cwd=str(home / "side"))])
    write(claude_file(C), [prompt("three", session=C)])
    run("import")
    assert {row["id"] for row in run.json("list", "--repo", "side")} == {A, B}


def test_a_long_session_and_its_hits_come_in_pages(run):
    write(claude_file(), [prompt(f"step {number}") for number in range(1, 1201)])
    run("import")
    archive = Transcripts()
    assert [turn.text for turn in archive.turns(A, start=1199)] == ["step 1199", "step 1200"]
    assert [turn.number for turn in archive.every_turn(A)] == list(range(1, 1201))
    assert archive.search("step", limit=3, offset=3) == archive.search("step", limit=6)[3:]
