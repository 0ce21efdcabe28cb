"""`plan --each`, and one decision on many plans."""

import pytest

from codabot.service import lists, requests
from codabot.tasks.basics import Actor


@pytest.mark.parametrize(
    ("text", "items", "rest"),
    [
        ("one\n\ntwo\n", ["one", "two"], ""),
        ("\ufeff- one\r\n\r\n* two\r\n", ["one", "two"], ""),
        ("1. one\r2) two\r", ["one", "two"], ""),
        ("\x1b[32m- one\x1b[0m\n- two", ["one", "two"], ""),
        ("• one\n• two", ["one", "two"], ""),
        (
            "# Tonight\n- [ ] one\n- [X] done\n- [ ] two\n\nKeep the API.",
            ["one", "two"],
            "# Tonight\nKeep the API.",
        ),
        ("- one\n  more\n    - inner\n- two\nwrapped", ["one\nmore\n  - inner", "two\nwrapped"], ""),
        ("- one\n```\n- not an item\n\nx\n```\n- two", ["one\n```\n- not an item\n\nx\n```", "two"], ""),
        ("-5 is shown\n1.2 is old", ["-5 is shown", "1.2 is old"], ""),
    ],
)
def test_a_list_is_read_as_people_write_one(text, items, rest):
    assert lists.split(text) == (items, rest)


def test_only_a_bare_list_is_taken_for_one_unasked():
    texts = ["- a\n- b", "Fix login:\n- a\n- b", "- a", "a\nb"]
    assert list(map(lists.is_only_a_list, texts)) == [True, False, False, False]


def test_each_item_is_planned_and_one_command_approves_the_revisions_that_were_shown(stacker):
    (file := stacker.folder / "list.md").write_text("Use tabs.\n\n- a\n- b\n")
    said = stacker.cli("plan", "--quick", "--each", file).stdout
    a, b = stacker.named("a"), stacker.named("b")
    assert f"codabot approve {a.id}@1 {b.id}@1" in " ".join(said.split())
    assert all("Use tabs." in run.prompt for run in stacker.runs("plan"))

    stacker._last = "b"
    stacker.cli("revise", b.id, "Otherwise")
    said = stacker.cli("approve", f"{a.id}@1", f"{b.id}@1", ok=False).stdout
    assert "at revision 2, not 1" in said
    assert [stacker.get(task).status for task in (a, b)] == ["completed", "review"]


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ("\n".join(f"- t{n}" for n in range(31)).encode(), "the limit is 30"),
        (b"- [x] done\n\n", "no open item"),
        (b"- a\n- " + b"x" * 20_001, "the limit is 20,000"),
        ("- a\n- é".encode("latin-1"), "UTF-8"),
        (None, "list.md"),
    ],
    ids=["many", "none", "long", "latin-1", "missing"],
)
def test_a_bad_list_makes_no_task(stacker, content, said):
    file = stacker.folder / "list.md"
    if content:
        file.write_bytes(content)
    assert said in stacker.cli("plan", "--each", file, ok=False).stderr
    assert stacker.tasks() == []


def test_a_message_that_is_handled_again_after_a_crash_makes_only_the_rest(stacker):
    def submit():
        service, actor = stacker.service, Actor("cli", key="message")
        lists.submit_each(service, actor, service.repo(), requests.Request("- a\n- b\n- c"))

    with stacker.crashing_at("after", "journal"):
        submit()
    submit()
    assert sorted(task.request for task in stacker.tasks()) == ["a", "b", "c"]


def test_code_on_one_line_does_not_swallow_later_items():
    assert len(lists.split("- fix this\n  ```make test```\n- second\n- third")[0]) == 3


def test_words_under_a_ticked_item_are_kept():
    assert "Keep the API" in str(lists.split("- one\n- two\n- [x] done\nKeep the API as it is."))
