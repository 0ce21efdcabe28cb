"""Sign-in, knowledge and transcripts on the page."""

import re
from datetime import timedelta

import pytest
from playwright.sync_api import expect

from codabot.config import paths
from codabot.tasks.basics import utcnow
from codabot.tasks.records import NoteRef
from codabot.transcripts import inbox
from codabot.web import tokens
from tests.transcripts import samples
from tests.transcripts.samples import A, B, C, prompt, reply, tool
from tests.web.stage import Stage

NOTE = "docs/solutions/maths/signs.md"
SIZES = {"desktop": {"width": 1280, "height": 800}, "phone": {"width": 375, "height": 667}}
FILLER = "".join(f"compiling module number {n} of the shop\n" for n in range(400))


def test_a_used_link_stays_used_after_a_restart(tmp_path):
    for name in ("first", "second"):
        (tmp_path / name).mkdir()
    with Stage(tmp_path / "first") as stage:
        used, unused = ({"ticket": tokens.ticket(utcnow())} for _ in range(2))
        assert stage.client().get("/sign-in", params=used).status_code == 303
    long_expired = paths.state_dir() / "used-links/1000.abcd"
    long_expired.touch()
    with Stage(tmp_path / "second") as stage:
        assert stage.client().get("/sign-in", params=used).status_code == 401
        assert stage.client().get("/sign-in", params=unused).status_code == 303
    assert not long_expired.exists()


def test_the_list_and_the_note_count_the_same_uses(stage):
    plans = {
        "from-root": f"As `{NOTE}` says.",
        "relative": "See [signs](../../solutions/maths/signs.md#fix).",
        "defined": "See [signs].\n\n[signs]: </docs/solutions/maths/./signs.md>",
        "listed": f"---\nrelated: [{NOTE}]\n---\nNothing more.",
        "updated-it": f"---\nsolution: {NOTE}\n---\n## Notes it drew on\n\n- Signs (`{NOTE}`)",
        "wrote-it": f"---\nsolution: {NOTE}\n---\nNothing more.",
        "its-author": "The lesson is in [signs](../../solutions/maths/signs.md).",
        "namesakes": f"[a](../../solutions/signs.md), `other/{NOTE}`, `{NOTE}x`, and road-signs.md",
    }
    stage.commit(
        {NOTE: "---\ntitle: Signs\nrelated_plan: docs/plans/active/its-author.md\n---\nA minus."}
        | {f"docs/plans/completed/{name}.md": text for name, text in plans.items()}
    )
    stage.repo.index.refresh()
    given = stage.plan(stage.draft(name="given"), notes=[NOTE])
    writer = stage.plan(stage.draft(name="writer"), f"# Plan\n\nWrite `{NOTE}`.")
    stage.finish(stage.work(stage.approve(writer)), note=NoteRef(NOTE, "Signs"))
    stage.commit({f"docs/plans/completed/{given.id}.md": f"As `{NOTE}` says."})
    stage.repo.index.refresh()

    used_by = stage.http.get("/api/knowledge/document", params={"path": NOTE}).json()["used_by"]
    names = {use["task"] or use["path"].split("/")[-1].removesuffix(".md") for use in used_by}
    assert names == {given.id, "from-root", "relative", "defined", "listed", "updated-it"}
    assert len(used_by) == 6
    assert "Used by 6 plans" in stage.http.get("/ui/knowledge?kind=solution").text


@pytest.mark.thorough
@pytest.mark.parametrize("size", SIZES)
def test_filters_follow_the_search_and_links_lead_somewhere(stage, visit, tab, size):
    tab.set_viewport_size(SIZES[size])
    long = "A line.\n\n" * 80
    stage.commit(
        {
            NOTE: "---\ntitle: Signs\ntags: [money, maths]\n---\nA refund. [Fix](#the-fix-1), [setup]"
            f"(../../../README.md#Set-up), [gone](gone.md)\n\n## The fix\n\n{long}## The `fix`\n\n{long}",
            "docs/solutions/maths/round.md": "---\ntitle: Rounding\ntags: [money]\n---\nCents.",
            "docs/solutions/web/csrf.md": "---\ntitle: Forms\ntags: [web]\n---\nA refund form.",
            "docs/plans/refunds.md": "# Refunds\n\nA refund, in cents.",
            "README.md": f"# Shop\n\n{long}## Set up\n\nRead [the note]({NOTE}).\n\n{long}",
        }
    )
    stage.repo.index.refresh()
    visit("/ui/knowledge")
    kinds, box = tab.get_by_role("navigation", name="Kinds"), tab.get_by_role("searchbox")
    expect(kinds.locator("[aria-current]")).to_have_text("Everything 4")
    kinds.get_by_text("Solutions").click()
    box.fill("refund")
    box.press("Enter")
    expect(kinds.locator("[aria-current]")).to_have_text("Solutions 2")
    expect(kinds.get_by_text("Plans")).to_have_text("Plans 1")
    expect(tab.locator(".facet")).to_have_text(["maths1", "web1"])
    tab.get_by_role("navigation", name="Tags").get_by_text("money 1").click()
    expect(tab.locator(".hit h2")).to_have_text(["Signs"])

    tab.get_by_role("link", name="Signs").click()
    tab.get_by_role("link", name="Fix", exact=True).click()
    expect(tab.get_by_role("heading", name="The fix").nth(1)).to_be_in_viewport()
    assert tab.get_by_text("gone").get_attribute("href") is None
    tab.get_by_role("link", name="setup").click()
    expect(tab.get_by_role("heading", name="Set up")).to_be_in_viewport()
    tab.get_by_role("link", name="the note").click()
    expect(tab.locator("h1")).to_have_text("Signs")


def test_only_committed_markdown_of_the_repo_is_shown_beyond_the_index(stage, tmp_path):
    (tmp_path / "outside.md").write_text("canary")
    (stage.root / "link.md").symlink_to(tmp_path / "outside.md")
    (stage.root / "private.md").write_text("canary")
    stage.git("add", "link.md")
    stage.commit({"README.md": "# Shop"})
    names = ("README.md", "private.md", "link.md", "calc.py", "..%2Foutside.md", "a%00.md", "x" * 300 + ".md")
    codes = [stage.http.get(f"/ui/knowledge/{stage.repo.key}/{name}").status_code for name in names]
    assert codes == [200] + [404] * 6


def test_a_task_s_transcripts_are_its_own(stage):
    first, second, third = (stage.draft() for _ in range(3))
    assert second.id == f"{first.id}-2"
    for session, task in ((A, first), (B, second), (C, third)):
        samples.write(samples.claude_file(session), [prompt("Go", session=session)])
        inbox.note_run("claude", session, task.id, "plan", stage.root)
    [link] = re.findall(
        r'href="(/ui/transcripts\?[^"]+)"', stage.http.get(stage.page(stage.plan(first))).text
    )
    assert re.findall(r'href="/ui/transcripts/([^"]+)"', stage.http.get(link.replace("&amp;", "&")).text) == [
        A
    ]
    for typed, sessions in ((first.id, [A]), (second.id, [B]), ("task", [A, B, C])):
        found = stage.http.get("/api/transcripts", params={"task": typed}).json()["items"]
        assert sorted(session["id"] for session in found) == sessions


@pytest.mark.thorough
@pytest.mark.parametrize("size", SIZES)
def test_a_hit_opens_with_its_phrase_marked_and_on_screen(stage, visit, tab, size):
    tab.set_viewport_size(SIZES[size])
    stage.archive(
        [
            prompt(f"the disk\n{FILLER}the disk quota exceeded\n{FILLER}"),
            *tool("Bash", {"command": "make"}, f"{FILLER * 20}error: linker <b>failed</b>\n{FILLER * 20}"),
            reply("A paragraph.\n\n" * 200 + "It was the **stale** `cache` again."),
            reply("A paragraph.\n\n" * 200 + "See [this](https://example.com/teapot)."),
            *tool("Read", {"file_path": "a"}, f"{'x ' * 9000}retries were doubled {'x ' * 9000}"),
        ]
    )
    for typed, marked in {
        "disk quota exceeded": ["disk quota exceeded"],
        "error linker": ["error: linker"],
        "stale cache": ["stale", " ", "cache"],
        "teapot": ["teapot"],
        "doubling retry": ["retries", "doubled"],
    }.items():
        visit("/ui/transcripts")
        tab.get_by_role("searchbox").fill(typed)
        tab.get_by_role("searchbox").press("Enter")
        expect(tab.locator(".hit mark").first).to_contain_text(marked[0])
        tab.locator(".hit h2 a").click()
        expect(tab.locator(".wanted mark")).to_have_text(marked)
        expect(tab.locator("#hit")).to_be_in_viewport(ratio=0.99)
        assert tab.locator("#hit").bounding_box()["y"] > 60, "it is under the page's header"
        assert tab.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_all_of_a_long_output_can_be_read_and_other_pages_stay_small(stage):
    whole = f"{FILLER * 30}the end"
    stage.archive([prompt("Build"), *tool("Bash", {"command": "make"}, whole)])
    page = stage.http.get(f"/ui/transcripts/{A}").text
    assert len(page) < 30_000
    assert f'?turn=3#turn-3">Show all {len(whole):,} characters' in page
    parts = [stage.http.get(f"/ui/transcripts/{A}?turn=3&part={part}").text for part in (1, 2, 3)]
    assert "Part 3 of 3" in parts[-1]
    assert "".join(re.findall(r"<pre>(.*?)</pre>", part, re.DOTALL)[-1] for part in parts) == whole


def test_a_session_of_subagents_opens_at_one_and_old_dates_have_their_year(stage):
    then = utcnow() - timedelta(days=400)
    side = {"isSidechain": True, "agentId": "scout", "at": then.isoformat()}
    stage.archive([prompt("Find the tests", **side), reply("In tests/.", **side)])
    listing = stage.http.get("/ui/transcripts").text
    assert "Subagent: Find the tests" in listing
    assert "2 turns" in listing
    assert f", {then.astimezone().year}, " in re.findall(r">([^<]*)</time>", listing)[0]
    assert "In tests/." in stage.http.get(f"/ui/transcripts/{A}").text
