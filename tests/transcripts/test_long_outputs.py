"""All of a tool's output can be found and read."""

import json
import re

import pytest

from codabot.config import paths
from codabot.mcp.transcripts import TranscriptTools
from tests.transcripts.samples import A, B, claude_file, prompt, reply, tool, write

FILLER = "".join(f"compiling module {n}\n" for n in range(12_000))
OUTPUT = f"{FILLER}error: undefined symbol frobnicate\n{FILLER}"


def preview(path):
    return f"<persisted-output>\nOutput too large. Full output saved to: {path}\n\nPreview:\nglimpse\n"


def test_an_error_in_the_middle_is_found_and_read_everywhere(run, home):
    write(claude_file(), [prompt("Build"), *tool("Bash", {"command": "make"}, OUTPUT)])
    run("import")
    [hit] = run.json("search", "frobnicate")
    assert "error: undefined symbol frobnicate" in hit["snippet"]
    assert len(hit["snippet"]) < 300
    [command] = re.findall(r"codabot transcripts (show .*)", run("search", "frobnicate"))
    assert "undefined symbol frobnicate" in run(*command.split())
    assert run.json("show", A)[2]["text"] == OUTPUT

    tools, read, skip = TranscriptTools(home), "", 0
    while skip is not None:
        page = tools.read_transcript(A, start=3, skip=skip)
        read += page.split("```\n")[1].strip()
        skip = int(more[1]) if (more := re.search(r"start=3 and skip=(\d+)", page)) else None
    assert "".join(read.split()) == "".join(OUTPUT.split())


def test_the_setting_still_makes_the_index_smaller(run, configure):
    configure("transcripts: {tool_characters: 1500}")
    write(claude_file(), tool("Bash", {"command": "make"}, OUTPUT))
    run("import")
    assert run.found("frobnicate") == []
    assert "more characters are in the archive" in run.json("show", A)[1]["text"]


@pytest.mark.parametrize("order", ["together", "transcript first", "output first"])
def test_an_output_that_claude_code_saved_apart_takes_its_preview_s_place(run, order):
    saved = claude_file().with_suffix("") / "tool-results/b37mzv6pn.txt"
    write(claude_file(), [prompt("Build")])
    steps = [
        lambda: write(claude_file(), tool("Bash", {"command": "make"}, preview(saved)), "ab"),
        lambda: write(saved, [OUTPUT.encode(), b"\xff DB_PASSWORD=correcthorse"]),
    ]
    for step in reversed(steps) if order == "output first" else steps:
        step()
        if order != "together":
            run("import")
    for command in ("import", "reindex"):
        run(command)
        assert (run.found("frobnicate"), run.found("glimpse")) == ([(A, 3)], [])
        assert run.json("show", A)[2]["text"] == f"{OUTPUT}\ufffd DB_PASSWORD=[redacted]"
    run("forget", A, "--yes")
    assert b"frobnicate" not in (paths.data_dir() / "transcripts.db").read_bytes()


def test_the_phrase_as_typed_ranks_first(run):
    scattered = [
        reply(f"Refused: the connection {n}. A connection, refused.".replace(", ", " was ")) for n in range(5)
    ]
    stemmed = reply("Connections refusing.")
    write(
        claude_file(), [*scattered, stemmed, *tool("Bash", {"command": "a"}, f"{FILLER}Connection refused")]
    )
    run("import")
    assert [turn for _, turn in run.found("connection", "refused")][:2] == [8, 6]
    assert len(run.found("connection", "refused")) == 7
    assert [turn for _, turn in run.found('"connection refused"')] == [8, 6]


def test_a_session_without_a_prompt_has_a_title_and_its_turns(run):
    side = {"isSidechain": True, "agentId": "scout"}
    write(claude_file().with_name("agent-scout.jsonl"), [prompt("Warmup", **side), reply("Ready.", **side)])
    write(claude_file(B), [prompt("<command-name>/clear</command-name>", session=B)])
    run("import")
    assert [(row["title"], row["turns"]) for row in run.json("list")] == [
        ("Subagent: Warmup", 2),
        ("/clear", 1),
    ]
    assert "Ready." in json.dumps(run.json("show", A))
