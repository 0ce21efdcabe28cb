from datetime import date

import frontmatter
import pytest
from hypothesis import given
from hypothesis import strategies as st

from codabot.config.knowledge import KnowledgeSettings
from codabot.knowledge.document import parse, read, render, slug, status_of, with_body, with_keys
from codabot.tasks.errors import CodaError
from codabot.tasks.workflows import Status

PATH = "docs/solutions/build-errors/cache.md"
NOTE = "---\ntitle: Café cache\nstatus: done\ntags: [cache, build-tools]\n---\n\n# Heading\n\nBody.\n"
FRAGMENTS = st.lists(
    st.sampled_from(["---", "\n", "\r", "a: ", "- ", "[", "{", "*a", "&a ", "#", '"', " ", "é"])
)


def facts(text):
    doc = parse(PATH, text)
    return doc.title, doc.kind, doc.category, doc.tags, doc.status, doc.body, doc.problem


@pytest.mark.parametrize(
    "saved",
    [
        NOTE,
        "\ufeff" + NOTE,
        NOTE.replace("\n", "\r\n"),
        NOTE.replace("\n", "\r"),
        "\n \n" + NOTE + "\n\n",
        NOTE.rstrip(),
        NOTE.replace("---\n", "--- \n"),
        NOTE.replace("]\n---", "]\n..."),
        NOTE.replace("é", "e\u0301"),
        NOTE.replace("title", "Title").replace("done", "✅ COMPLETE"),
        NOTE.replace("[cache, build-tools]", "Cache, Build Tools"),
        NOTE.replace(" [cache, build-tools]", "\n  - '#cache'\n  - build_tools\n  - cache"),
        NOTE.replace("status:", "category: docs/solutions/Build Errors/\nstatus:"),
    ],
)
def test_a_note_reads_the_same_however_it_was_saved(saved):
    tags, body = ["cache", "build-tools"], "# Heading\n\nBody."
    assert facts(saved) == ("Café cache", "solution", "build-errors", tags, "completed", body, "")


@pytest.mark.parametrize(
    ("text", "title"),
    [
        ("```sh\n# a comment\n```\n## Real ##\n", "Real"),
        ("Underlined\n===\n", "Underlined"),
        ("No heading", "cache"),
        ("---\ntitle:\n---\n# C#\n", "C#"),
        ("---\ntitle: 1.10\n---\n", "1.10"),
        ("---\ntitle: no\ncontent: x\non: 2026-13-45\n---\n", "no"),
        ("{\n# Not JSON\n}\n", "Not JSON"),
    ],
)
def test_title(text, title):
    assert (parse(PATH, text).title, parse(PATH, text).problem) == (title, "")


@pytest.mark.parametrize("pasted", [NOTE.replace(": ", ":\xa0"), NOTE.replace("title", "!!\ntitle")])
def test_pasted_frontmatter_is_read_and_flagged(pasted):
    assert facts(pasted)[:-1] == facts(NOTE)[:-1]
    assert "not valid YAML" in parse(PATH, pasted).problem


def test_prose_between_two_rules_is_kept():
    assert "Some prose" in parse(PATH, "---\nSome prose here.\n---\nMore").body


@pytest.mark.parametrize(
    "bad", ["a: b: c", "a: @bob", "a: *bold*", "a: [WIP] x", 'a: "open', "a: " + "[" * 99_000]
)
def test_invalid_yaml_costs_only_its_own_key(bad):
    doc = parse(PATH, f"---\ntitle: Kept\n{bad}\ntags: [x]\n---\nBody")
    assert (doc.title, doc.tags, doc.body, doc.problem_line) == ("Kept", ["x"], "Body", 3)
    assert "not valid YAML" in doc.problem


@given(FRAGMENTS)
def test_any_text_parses(fragments):
    assert parse(PATH, "---\n" + "".join(fragments)).title


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"---\na: &a [x]\nb: [*a, *a]\n---\n", "cache.md:3: YAML aliases"),
        (b"x" * 1_000_001, "cache.md: the file is over 1,000,000 bytes"),
        ("one\ncafé".encode("latin-1"), "cache.md:2: this is not UTF-8"),
        (NOTE.encode("utf-16-le"), "not UTF-8"),
    ],
    ids=["aliases", "size", "latin-1", "utf-16"],
)
def test_refusals_name_the_file(tmp_path, data, message):
    (tmp_path / "f").write_bytes(data)
    with pytest.raises(CodaError, match=message):
        read(tmp_path / "f", PATH)


def test_status_spellings():
    assert {status_of(s) for s in ("done", "Complete", "COMPLETED (2026-01-02)", "Shipped — v2")} == {
        "completed"
    }
    assert [status_of(s) for s in ("In Progress", "canceled", "not done")] == [
        "active",
        "cancelled",
        "not-done",
    ]
    assert [status_of(status) for status in Status] == list(Status)


@pytest.mark.thorough
@given(st.text(min_size=1))
def test_any_value_survives_writing(value):
    text = render({"title": value, "date": date(2026, 1, 2)}, "Body")
    assert parse(PATH, text).meta == {"title": value, "date": "2026-01-02"}
    assert parse(PATH, with_keys(NOTE, {"status": value})).meta["status"] == value


def test_render_keeps_order_and_writes_no_alias():
    shared = ["a"]
    text = render({"title": "x: #1", "status": Status.REVIEW, "tags": shared, "files": shared}, "Body\n")
    assert text == "---\ntitle: 'x: #1'\nstatus: review\ntags:\n- a\nfiles:\n- a\n---\n\nBody\n"
    assert frontmatter.loads(text)["title"] == "x: #1"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (
            "at: 22:00\nStatus: x  # why\n\n# note\nb: 'q'\n",
            "at: 22:00\nStatus: done  # why\n\n# note\nb: 'q'\n",
        ),
        ("status:\n- a\n- b\nnext: 1\n", "status: done\nnext: 1\n"),
        ("status: 'a # b'\n", "status: done\n"),
        ("a: |\n  status: x\n", "a: |\n  status: x\nstatus: done\n"),
        ("title: a: b\nstatus: x\n", "title: a: b\nstatus: done\n"),
        ("  a: 1\n", "  a: 1\n  status: done\n"),
        ("", "status: done\n"),
    ],
)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_changing_a_key_leaves_the_rest(before, after, newline):
    def file(keys):
        return f"\ufeff---\n{keys}---\n  status: body  ".replace("\n", newline)

    assert with_keys(file(before), {"status": "done"}) == file(after)


def test_a_file_without_frontmatter_gains_some():
    assert with_keys("\ufeff# T\r\n", {"a": "b"}) == "\ufeff---\r\na: b\r\n---\r\n# T\r\n"


def test_a_new_body_leaves_the_frontmatter():
    assert (
        with_body("---\r\na: 1  # b\r\n---\r\nOld", "New\nbody")
        == "---\r\na: 1  # b\r\n---\r\n\r\nNew\r\nbody\r\n"
    )


def test_slug():
    assert slug("Crème brûlée isn't Straße/Øl!") == "creme-brulee-isnt-strasse-ol"
    assert [slug("one two three", 7), slug("one two three", 9), slug("x" * 9, 4)] == [
        "one-two",
        "one-two",
        "xxxx",
    ]
    assert slug("日本語 🎉") == ""


@pytest.mark.parametrize(
    "folder", ["/etc", "../up", "a/../..", "~/x", ".git/hooks", "a/.GIT", ".", "", "docs/plans"]
)
def test_folders_stay_inside_the_repo(folder):
    with pytest.raises(ValueError, match=r"folder|inside the repo"):
        KnowledgeSettings(solutions=folder)
