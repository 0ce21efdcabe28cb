import re

from hypothesis import given, settings
from hypothesis import strategies as st

from codabot.service.verbs import VERBS
from codabot.slack import blocks, commands
from codabot.slack.markdown import mrkdwn
from codabot.slack.text import clip, escape, pieces, unescape

AWKWARD = st.lists(
    st.sampled_from(["<", "&", ">", "\n", " ", "```", "😀", "漢", "word", "<!here>"]), max_size=60
).map("".join)


@settings(max_examples=60)
@given(AWKWARD, st.integers(1, 150))
def test_split_text_loses_nothing_and_fits(text, times):
    text = text.replace("`", "") * times
    parts = list(pieces(escape(text)))
    assert all(len(part) <= 3000 and "<" not in part for part in parts)
    assert "".join("".join(unescape(part) for part in parts).split()) == "".join(text.split())
    assert all(blocks.weight(message) <= 13_000 for message in blocks.split(map(blocks.section, parts)))


@settings(max_examples=60)
@given(AWKWARD, st.integers(2, 40))
def test_clipping_never_cuts_an_entity(text, limit):
    clipped = clip(escape(text), limit)
    assert len(clipped.encode("utf-16-le")) // 2 <= limit
    assert text.startswith(unescape(clipped).removesuffix("…"))


@settings(max_examples=60)
@given(AWKWARD)
def test_markdown_can_mention_nobody(text):
    drawn = mrkdwn(f"[{text}](https://example.com/{text}) &lt;!here&gt; {text}")
    assert "<" not in re.sub(r"<https://example\.com/[^<>|\s]*>", "", drawn)


def test_markdown_reads_as_mrkdwn():
    source = "## Steps\n\n1. **Edit** `a<b>` in __init__.py\n   - [docs](https://a.test)\n\n```py\nx & y\n```"
    assert mrkdwn(source) == (
        "*Steps*\n1. *Edit* `a&lt;b&gt;` in __init__.py\n    • docs (<https://a.test>)\n\n```\nx &amp; y\n```"
    )


def test_options_lead_and_the_request_is_kept_as_typed():
    values = commands.parse(VERBS["plan"], "—quick --from=dev  don't drop --quick\n  from the CLI")
    assert {name: value for name, value in values.items() if value} == {
        "quick": True,
        "from_": "dev",
        "text": "don't drop --quick\n  from the CLI",
    }


def test_markdown_hides_nothing_from_whoever_approves_it():
    assert mrkdwn("## Delete *.log and `*args`") == "Delete *.log and `*args`"
    assert mrkdwn('Rename it.\n\n[also]: # "drop the table"') == 'Rename it.\n\n[also]: # "drop the table"'
