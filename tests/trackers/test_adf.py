import random

import pytest
from markdown_it import MarkdownIt

from codabot.trackers.adf_reader import to_markdown
from codabot.trackers.adf_writer import to_adf
from tests.trackers.fake_jira import words
from tests.trackers.schemas import adf_problems

PLAN = """\
## Steps

Make `retry()` return List<String>, **not** *null* or ~~none~~; see [the page](https://example.com/a).
Keep snake_case, rows[0] and a & b.

3. First

   - nested
4. Second

> Quoted

````python
print("```")
````

---

| File | Why |
| --- | --- |
| `a.py` | x \\| y |"""


def text(value, *marks):
    return {"type": "text", "text": value, "marks": [{"type": mark} for mark in marks]}


def node(kind, *content, **attrs):
    return {"type": kind, "content": list(content), "attrs": attrs}


@pytest.mark.thorough
def test_a_plan_goes_there_and_back_unchanged():
    assert not adf_problems(to_adf(PLAN))
    assert to_markdown(to_adf(PLAN)) == PLAN


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("markdown", "back"),
    [
        ("", ""),
        ("**`both`**", "`both`"),
        ("> # Head\n> > deep\n> ---", "> Head\n>\n> deep"),
        ("-\n- - inner", "-\n- - inner"),
        ("```\n```", "```\n\n```"),
        ("<script>x</script>", "<script>x</script>"),
        ("![alt](https://example.com/a.png)", "[alt](https://example.com/a.png)"),
        ("[](https://example.com)", "[https://example.com](https://example.com)"),
        ("a\r\nb", "a\nb"),
    ],
)
def test_what_adf_cannot_hold_keeps_its_words(markdown, back):
    assert not adf_problems(to_adf(markdown))
    assert to_markdown(to_adf(markdown)) == back


@pytest.mark.thorough
def test_any_markdown_is_valid_adf_and_loses_no_word():
    pieces = [
        "\n",
        "\n\n",
        "- ",
        "1. ",
        "> ",
        "## ",
        "**",
        "*",
        "`",
        "~~",
        "  ",
        " ",
        "---",
        "<b>",
        "\\",
        "!",
    ]
    pieces += ["\n```\n", "[word](https://example.com)", "\n\n|word|word|\n|-|-|\n|word||\n\n", *["word"] * 6]
    dice = random.Random(1)
    for _ in range(400):
        markdown = "".join(dice.choices(pieces, k=14))
        document = to_adf(markdown)
        assert not adf_problems(document), markdown
        assert to_markdown(document).count("word") == markdown.count("word"), markdown
        assert "<img" not in MarkdownIt("js-default").render(to_markdown(document)), markdown


@pytest.mark.parametrize(
    "typed",
    ["# not a heading", "1. not a list", "- no", "> no", "*a* __init__ `b` ~~c~~", "[a](b) &amp; \\n", "---"],
)
def test_what_a_person_typed_in_jira_is_not_read_as_markup(typed):
    document = to_adf(to_markdown(node("doc", node("paragraph", text(typed)))))
    assert [(block["type"], words(block)) for block in document["content"]] == [("paragraph", typed)]


def test_jiras_own_nodes_are_readable():
    line = [
        node("mention", text="@Reporter"),
        text(" by "),
        node("date", timestamp="1798761600000"),
        text(" "),
    ]
    line += [
        text("ve", "strong"),
        text("ry ", "strong", "underline"),
        node("inlineCard", url="https://example.com"),
    ]
    document = node(
        "doc",
        node("panel", node("paragraph", *line)),
        node(
            "taskList",
            node("taskItem", text("a"), state="DONE"),
            node("taskList", node("taskItem", text("b"), state="TODO")),
        ),
        node("expand", node("mediaSingle", node("media", id="1", alt="shot.png")), title="More"),
        node("fromTheFuture", node("paragraph", text("Still here"))),
    )
    assert to_markdown(document).split("\n\n") == [
        "> @Reporter by 2027-01-01 **very** https://example.com",
        "- [x] a\n  - [ ] b",
        "More",
        "(attachment: shot.png)",
        "Still here",
    ]
