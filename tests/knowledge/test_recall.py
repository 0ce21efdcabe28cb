from codabot.knowledge.recall import recall
from tests.support.knowledge import write


def recalled(base, text, files=()):
    base.index.refresh()
    found = recall(base.index, text, files)
    return [note.file.stem for note in found.notes + found.more]


def test_five_in_full_and_twenty_five_as_titles(base):
    for number in range(40):
        base.note(f"n{number:02}", f"# Note {number}\nzebra")
    base.index.refresh()
    found = recall(base.index, "a zebra, among words that no note has")
    assert [note.text for note in found.notes] == [f"# Note {number}\nzebra" for number in range(5)]
    assert [note.title for note in found.more] == [f"Note {number}" for number in range(5, 30)]


def test_only_living_solutions_are_recalled(base):
    base.note("alive", "zebra")
    base.note("README", "zebra")
    base.note("old", "---\nstatus: Superseded\n---\nzebra")
    base.note("older", "---\nsuperseded_by: docs/solutions/bugs/alive.md\n---\nzebra")
    base.write("docs/plans/active/plan.md", "zebra")
    base.write("adr/decision.md", "zebra")
    assert recalled(base, "zebra") == ["alive"]
    assert recalled(base, "giraffe") == recalled(base, "") == []
    base.configure(recall_folders="adr", recall_exclude="docs/solutions/bugs")
    assert recalled(base, "zebra") == ["decision"]


def test_an_unmerged_note_can_be_opened(base):
    file = write(base.index.unmerged, "task/docs/solutions/bugs/new.md", "zebra")
    base.index.refresh()
    [note] = recall(base.index, "zebra").notes
    assert (note.path, note.file, note.unmerged) == ("docs/solutions/bugs/new.md", file, True)


def test_long_notes_share_what_short_ones_leave(base):
    base.configure(recall_characters=2000)
    base.note("short", "zebra")
    base.note("long", "zebra\n" * 1000)
    base.note("code", "```\n" + "zebra\n" * 1000)
    base.index.refresh()
    texts = {note.title: note.text for note in recall(base.index, "zebra").notes}
    assert texts["short"] == "zebra"
    assert 1900 < sum(map(len, texts.values())) <= 2000
    assert texts["code"].endswith("zebra\n```\n\n[Cut to fit. The rest is in the file.]")


def test_a_shared_file_finds_a_note_with_no_word_in_common(base):
    base.note("prose", "It broke in `app/billing/invoice.py:40`.")
    base.note("listed", "---\nfiles: [deploy/Dockerfile]\n---\nPin it.")
    base.note("other", "See not_invoice.py.")
    assert recalled(base, "Add VAT", ["src/invoice.py"]) == ["prose"]
    assert recalled(base, "Add VAT", ["deploy/Dockerfile"]) == ["listed"]


def test_a_close_note_brings_the_note_that_it_cites(base):
    base.note("close", "Webhooks repeat. See [this](../db/keys.md).")
    base.write("docs/solutions/db/keys.md", "Claim a key first.")
    base.note("other", "Nothing.")
    assert recalled(base, "webhook") == ["close", "keys"]


def test_a_word_that_most_plans_use_still_counts(base):
    for number in range(10):
        base.write(f"docs/plans/active/{number}.md", "tenant")
    base.note("about-it", "tenant tenant tenant")
    base.note("passing", "add " + "word " * 20)
    assert recalled(base, "add tenant") == ["about-it", "passing"]


def test_a_sentence_without_spaces_recalls(base):
    base.note("timeout", "修复数据库连接超时的问题")
    base.note("other", "按钮颜色")
    assert recalled(base, "给数据库加上重试") == ["timeout"]
