import pytest

from codabot.knowledge.lint import lint


def found(base, **options):
    return [(p.line, p.rule, p.fixed) for p in lint(base.root, base.settings, **options)]


def saved(keys):
    return f"\ufeff---\ndate: 2026-01-02\n{keys}\n---\nBody  ".replace("\n", "\r\n").encode()


@pytest.mark.parametrize(
    ("before", "rule", "after"),
    [
        ("title: Fix: the cache", "frontmatter", 'title: "Fix: the cache"'),
        ("title: [WIP] Café", "frontmatter", 'title: "[WIP] Café"'),
        ('a: "Busy" error', "frontmatter", r'a: "\"Busy\" error"'),
        ("a: `x` fails", "frontmatter", 'a: "`x` fails"'),
        ("title: Fix é #12 now", "cut-value", 'title: "Fix é #12 now"'),
        ("pr: #12", "cut-value", 'pr: "#12"'),
    ],
)
def test_clear_faults_are_mended_and_nothing_else_changes(base, before, rule, after):
    file = base.note("a", saved(before))
    file.chmod(0o664)
    assert (found(base), file.read_bytes()) == ([(3, rule, False)], saved(before))
    assert found(base, fix=True) == [(3, rule, True)]
    assert (file.read_bytes(), file.stat().st_mode & 0o777, found(base)) == (saved(after), 0o664, [])


@pytest.mark.parametrize(
    ("keys", "line", "rule"),
    [
        ("tags: [a, b", 3, "frontmatter"),
        ('title: "Open', 3, "frontmatter"),
        ("date: 2026-01-03", 3, "frontmatter"),
        ("updated: 2026-13-45", 3, "frontmatter"),
        ("status: draft #maybe", 3, "cut-value"),
        ("a: &a x\nb: *a", 4, "unreadable"),
        ("files:\n- docs/solutions\n- src/gone.py (the parser)", 5, "missing-source"),
        ("related_plan: docs/plans/active/none.md", 3, "broken-link"),
    ],
)
def test_unclear_faults_are_reported_and_left(base, keys, line, rule):
    file = base.note("a", saved(keys))
    assert (found(base, fix=True), file.read_bytes()) == ([(line, rule, False)], saved(keys))


def test_one_fault_behind_another_is_mended_too(base):
    base.note("a", saved("title: a: b\nsymptoms:\n  - see PR #7"))
    assert found(base, fix=True) == [(3, "frontmatter", True), (5, "cut-value", True)]


def test_a_link_written_from_the_root_is_told_its_relative_form(base):
    base.write("docs/guide.md", "")
    base.note("a", "[The guide](docs/guide.md)")
    [problem] = lint(base.root, base.settings)
    assert problem.message == "docs/guide.md does not exist. Did you mean ../../guide.md?"


def test_sound_documents_pass(base):
    base.write("src/a b.py", "")
    base.note("b", "---\nstatus: superseded\nfiles: [src/gone.py]\n---\n")
    base.note(
        "a",
        "---\ntitle: 'Fix #12'  # why\nlanguage: C#\nfiles: [src/a b.py]\n---\n"
        "[a](b.md#top) [b](/src/a%20b.py:12) [c](<../../../src/a b.py>) "
        "[d](https://example.com/x.md) [e](#x)\n"
        "[f](b) [g](/guide/intro) [h](../../../../issues/3) [i](mailto:a@example.com) "
        "`[j](gone.md)` [k]({url})\n"
        "```\n[l](gone.md)\n```\n\n[^1]: gone.md\n",
    )
    assert found(base) == []


def test_links_to_a_moved_document_are_mended(base):
    base.write("docs/plans/completed/plan.md", "")
    base.write("docs/one/twin.md", "")
    base.write("docs/two/twin.md", "")
    text = (
        "---\nrelated_plan: docs/plans/{0}/plan.md\n---\nText\nand [plan.md](../../plans/{0}/plan.md#why)\n"
        "[twin](twin.md) ![](gone.png)\n\n[ref]: ../../plans/{0}/plan.md\n"
    )
    file = base.note("a", text.format("active"))
    outcomes = [(line, fixed) for line, _, fixed in found(base, fix=True)]
    assert outcomes == [(2, True), (5, True), (6, False), (6, False), (8, True)]
    assert file.read_text() == text.format("completed")


@pytest.mark.parametrize(
    ("folder", "status", "at_odds"),
    [("active", "Done", True), ("completed", "in progress", True), ("completed", "shipped", False)],
)
def test_a_status_at_odds_with_its_folder(base, folder, status, at_odds):
    base.write(f"docs/plans/{folder}/a.md", saved(f"status: {status}"))
    assert found(base, fix=True) == [(3, "status", False)] * at_odds


def test_prose_counts_only_if_its_files_were_the_repos_and_none_is_left(base):
    base.write("src/kept.py", "")
    base.note("example", "Say `src/example.py`.")
    base.note("moved", "From `src/old.py` to `src/kept.py`.")
    base.note("stale", "# Stale\n\nIn `src/old.py:12`.")
    assert found(base, deleted=lambda: {"src/old.py"}) == [(3, "missing-source", False)]


def test_unclosed_frontmatter(base):
    base.note("a", "---\ntitle: Open\n\nBody")
    assert found(base) == [(1, "frontmatter", False)]
