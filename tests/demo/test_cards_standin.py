import io

import pytest
from rich.cells import cell_len
from rich.console import Console

from codabot.demo.cards import render
from codabot.demo.mrkdwn import inline

NAMES = {"U1": "owner", "C1": "general"}


def text(words, kind="mrkdwn"):
    return {"type": kind, "text": words}


def drawn(blocks, width=80):
    console = Console(file=io.StringIO(), width=width)
    console.print(render(blocks, "#general", NAMES))
    return console.file.getvalue()


@pytest.mark.parametrize(
    ("source", "shown"),
    [
        ("*bold* _it_ ~old~ *_both_*", "bold it old both"),
        ("snake_case_name and 2*3*4", "snake_case_name and 2*3*4"),
        ("_see `a_ b` :white_check_mark:_", "see a_ b ✅"),
        ("`*kept* :tada:`", "*kept* :tada:"),
        ("&lt;@U1&gt; &amp;lt; &copy;", "<@U1> &lt; &copy;"),
        ("<@U1> <@U2> <#C1> <!here>", "@owner @U2 #general @here"),
        ("<!date^1700000000^{time}|22:13 UTC>", "22:13 UTC"),
        ("<https://example.com|docs> <https://example.com/a_b_>", "docs https://example.com/a_b_"),
        (":large_green_circle: 10:30:00 :no_such_emoji:", "🟢 10:30:00 :no_such_emoji:"),
    ],
)
def test_mrkdwn(source, shown):
    assert inline(source, NAMES).plain == shown


@pytest.mark.parametrize("width", [40, 100])
def test_a_card_shows_every_block_inside_its_frame(width):
    button = {"type": "button", "text": text("Approve", "plain_text"), "style": "primary"}
    menu = {"type": "static_select", "placeholder": text("Repo", "plain_text")}
    spans = [{"type": "text", "text": "*raw*"}, {"type": "user", "user_id": "U1"}]
    parts = [{"type": kind, "elements": spans} for kind in ("rich_text_preformatted", "rich_text_quote")]
    card = drawn(
        [
            {"type": "header", "text": text(":memo: Title", "plain_text")},
            {"type": "context", "elements": [text("*small*"), {"type": "image", "alt_text": "x"}]},
            {"type": "section", "text": text("&gt; quoted\n```a *b* c```"), "accessory": menu},
            {"type": "section", "fields": [text("left"), text("right"), text("§" * 90)]},
            {"type": "divider"},
            {"type": "markdown", "text": "1. **step** for <@U1>"},
            {"type": "rich_text", "elements": parts},
            {"type": "actions", "elements": [button]},
        ],
        width,
    )
    expected = ["📝 Title", "small", "▎ quoted", "│ a *b* c", "Repo ▾", "right", "step for @owner"]
    assert [
        words for words in [*expected, "│ *raw*@owner", "▎ *raw*@owner", "Approve"] if words not in card
    ] == []
    assert card.count("§") == 90
    assert {cell_len(line) for line in card.splitlines()} == {width}


def test_text_cannot_drive_the_terminal():
    card = drawn("[bold]x[/] \x1b[2J\x07y")
    assert "[bold]x[/] y" in card
    assert "\x1b" not in card
