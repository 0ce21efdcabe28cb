"""Files that are torn, odd or huge."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from codabot.agents.transcript import lines, text
from codabot.config import paths
from codabot.transcripts import import_pool
from tests.transcripts.samples import A, B, claude_file, contents, encode, prompt, reply, tool, write


def test_bad_characters_are_replaced_and_a_half_written_line_is_read_once_complete(run):
    last = encode([prompt("finally complete é")]).replace(b"\\u00e9", "é".encode())
    cut = last.index("é".encode()) + 1
    raw = encode([prompt("third BYTE cedar")]).replace(b"BYTE", b"\xff")
    write(claude_file(), [prompt("first \ud83d alder"), prompt("second \udcb2 birch"), raw, last[:cut]])
    assert "1 line skipped for now" in run("import")
    texts = ["first \ufffd alder", "second \ufffd birch", "third \ufffd cedar"]
    assert [turn["text"] for turn in run.json("show", A)] == texts
    assert run.found("cedar") == [(A, 3)]
    assert run.found("finally") == []
    write(claude_file(), [last[cut:]], "ab")
    assert "skipped" not in run("import")
    assert [turn["text"] for turn in run.json("show", A)] == [*texts, "finally complete é"]


def test_glued_torn_and_foreign_lines_cost_only_themselves(run):
    glued = encode([prompt("one")]).rstrip() + encode([prompt("two")])
    torn = encode([reply("lost")])[:-30] + encode([prompt("three")])
    unknown = {"type": "from-the-future", "message": 7, "timestamp": {}}
    odd = [b"not json\n", b"[1, 2]\n", b"[" * 5000 + b"\n", reply("x", tokens=(10**30, 0, 0, 0))]
    write(claude_file(), [glued, torn, unknown, *odd, b"\n", prompt("four", at="whenever")])
    assert "5 lines skipped" in run("import")
    assert [turn["text"] for turn in run.json("show", A)] == ["one", "two", "three", "four"]


@pytest.mark.parametrize(
    "saved",
    [lambda b: b"\xef\xbb\xbf" + b, lambda b: b.replace(b"\n", b"\r\n\r\n"), bytes.rstrip],
    ids=["bom", "crlf", "no-last-newline"],
)
def test_a_file_as_an_editor_saves_it_reads_like_a_clean_one(run, home, saved):
    path = write(home / "copy of chat.JSONL", [saved(encode([prompt("hello"), reply("hi")]))])
    assert "skipped" not in run("import", path)
    assert [turn["text"] for turn in run.json("show", A)] == ["hello", "hi"]


def test_empty_and_unrelated_files_are_reported(run, home):
    write(claude_file(), [])
    write(home / ".claude/history.jsonl", [{"display": "hi", "sessionId": A}])
    said = run("import", home / ".claude")
    assert "1 file empty" in said
    assert "1 file left out: not a transcript" in said
    assert run.json("list") == []


@pytest.mark.thorough
def test_a_50_mb_line_is_archived_whole_and_searchable_at_both_ends(run, home):
    huge = tool("Bash", {"command": "cat log"}, "opening " + "x" * 50_000_000 + " closing")
    path = write(claude_file(), [*huge, prompt("afterwards")])
    assert "skipped" not in run("import")
    assert run.found("opening", "closing") == [(A, 2)]
    assert run.found("afterwards") == [(A, 3)]
    run("extract", A, home / "out")
    assert list(contents(home / "out").values()) == [path.read_bytes()]


def test_a_line_over_the_limit_is_skipped(monkeypatch):
    monkeypatch.setattr(lines, "LONGEST_LINE", 1000)
    pieces = [b"a\n" + b"x" * 900, b"x" * 900, b"x\nb\n"]
    assert list(lines.split(pieces)) == [(b"a\n", 2, True), (None, 1802, True), (b"b\n", 2, True)]


@given(st.lists(st.binary(max_size=6).map(lambda b: b.replace(b"\0", b"\n"))))
def test_lines_are_the_same_however_the_bytes_arrive(pieces):
    whole = b"".join(pieces)
    found = list(lines.split(pieces))
    assert b"".join(line for line, _, _ in found) == whole
    assert [line.removesuffix(b"\n") for line, _, ended in found if ended] == whole.split(b"\n")[:-1]


def test_a_large_import_on_several_processes_gives_the_same_index(run, monkeypatch):
    monkeypatch.setenv("DEPLOY_TOKEN", "plain-words-as-a-secret")
    for n in range(6):
        session = f"{n}{A[1:]}"
        talk = [
            prompt(f"plain-words-as-a-secret {n}", session=session),
            b"torn\n",
            reply("ok", id=f"m{n % 4}"),
        ]
        write(claude_file(session), talk)
    monkeypatch.setattr(import_pool, "WORTHWHILE_BYTES", 0)
    assert "6 lines skipped" in run("import")
    assert b"plain-words" not in (paths.data_dir() / "transcripts.db").read_bytes()
    listed = run.json("list")
    run("reindex")
    assert run.json("list") == listed
    assert run.totals() == (40, 8, 0, 0)


SECRETS = [
    "xoxb-1234567890-abcdefghij",
    "xapp-1-A1234567890-abc",
    "ghp_" + "a1" * 18,
    "github_pat_" + "b2" * 20,
    "glpat-" + "c3" * 10,
    "sk-ant-api03-" + "d4" * 20,
    "rk_live_" + "e5" * 10,
    "AKIAIOSFODNN7EXAMPLE",
    "ASIAIOSFODNN7EXAMPLE",
    "AIza" + "f" * 35,
    "lin_api_" + "g6" * 20,
    "ATATT" + "h7" * 20,
    "npm_" + "i8" * 18,
    "pypi-AgE" + "j9" * 20,
    "hf_" + "k0" * 17,
    "eyJhbGciOiJIUzI1.eyJzdWIiOiIxMjM0.dozjgNryP4J3jVmN",
    "https://hooks.slack.com/services/T000/B000/abcdefghijklmnop",
    "postgres://me:correcthorse@db",
    "DB_PASSWORD=correcthorse",
    'export STRIPE_KEY="correcthorse"',
    "Authorization: Bearer abcdefghijklmnopqrstuvwx",
    "-----BEGIN RSA PRIVATE KEY-----\n" + "MIIEowIBAAKCAQEA\n" * 200 + "-----END RSA PRIVATE KEY-----",
]


def telling(secret):
    return "MIIEow" if "PRIVATE" in secret else secret.removesuffix("@db").rstrip('"')[-10:]


def test_secrets_are_in_neither_the_index_nor_any_output(run):
    talk = [prompt(f"use {secret} now") for secret in SECRETS]
    calls = [tool("Bash", {"command": f"a\n{secret}"}, f"b\n{secret}") for secret in SECRETS]
    title = {"type": "custom-title", "customTitle": SECRETS[0]}
    write(claude_file(), [*talk, *(one for pair in calls for one in pair), title])
    run("import")
    shown = [run("show", A, "--full"), run("show", A, "--markdown"), run("list"), run("search", "use")]
    everything = "".join(shown) + (paths.data_dir() / "transcripts.db").read_bytes().decode("latin-1")
    assert [secret for secret in SECRETS if telling(secret) in everything] == []
    assert len(run.found("use redacted now", "--limit", 99)) == len(SECRETS)


@pytest.mark.parametrize("secret", [SECRETS[2], SECRETS[17], SECRETS[20], SECRETS[-1]])
def test_shortening_leaves_no_part_of_a_secret(secret):
    for before in range(150):
        for filler in ("w " * 200, ""):
            for body in (f"{'.' * before} {secret} {filler}", f"{filler} {secret} {'.' * before}"):
                assert telling(secret)[:6] not in text.fit(body, 200)


def test_a_secret_that_becomes_known_later_is_still_not_shown(run, monkeypatch):
    write(claude_file(B), [prompt("the word is swordfish-1990", session=B)])
    run("import")
    monkeypatch.setenv("NEW_PASSWORD", "swordfish-1990")
    assert "swordfish" not in json.dumps([run.json("list"), run.json("show", B), run.json("search", "word")])
