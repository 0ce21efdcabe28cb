import json
from datetime import timedelta

import pytest

from codabot.tasks.basics import Usage, utcnow
from codabot.tasks.records import Block, Finding, PullRequest
from tests.transcripts.samples import A, prompt, reply, tool

KEY = "ghp_" + "a1" * 18
NOTE = "docs/solutions/maths/signs.md"


def events_of(response):
    """Each server-sent event's id and data."""
    fields = {}
    for line in response.iter_lines():
        name, _, value = line.partition(": ")
        fields[name] = value
        if not line and "data" in fields:
            yield fields.get("id"), json.loads(fields.pop("data"))


@pytest.mark.thorough
def test_a_decision_counts_only_for_the_plan_that_was_seen(stage):
    made = stage.http.post("/api/tasks", json={"text": "Make add() add"})
    assert (made.status_code, made.json()["phase"]) == (201, "Planning")
    task = stage.plan(stage.repo.tasks.get(made.json()["id"]))

    def decide(choice, seen, argument=""):
        return stage.http.post(
            "/api/tasks/add/decisions", json={"choice": choice, "seen": seen, "argument": argument}
        )

    first = stage.http.get("/api/tasks/add").json()
    assert [choice["name"] for choice in first["choices"]] == [
        "approve",
        "revise",
        "reject",
        "approve_and_land",
    ]
    assert decide("revise", first["seen"], " ").json()["fix"] == "Say what should change in the plan."
    assert decide("revise", first["seen"], "Use sum()").json()["status"] == "draft"
    task = stage.plan(task, "Use sum().")

    late = decide("approve", first["seen"])
    assert (late.status_code, "revision 2" in late.json()["error"]) == (409, True)
    assert decide("approve", task.state_position).json()["status"] == "approved"
    approval = stage.repo.tasks.entries(task.id)[-1]
    assert (approval.by.source, approval.by.name, approval.data["hash"]) == (
        "ui",
        "maintainer",
        task.plan.hash,
    )
    assert decide("reject", task.state_position).status_code == 409
    assert [plan["revision"] for plan in stage.http.get("/api/tasks/add/revisions").json()["items"]] == [1, 2]


@pytest.mark.thorough
def test_bad_requests_say_what_to_do(stage):
    def post(**given):
        answer = stage.http.post("/api/tasks", headers={"Content-Type": "application/json"}, **given)
        assert answer.json()["fix"]
        return answer.status_code

    assert post(json={"text": "x" * 20_001}) == 400
    assert post(json={"text": "x" * 2_000_000}) == 413
    assert post(json={"txet": "x"}) == post(content=b"{") == 422
    assert post(json={"text": "x", "repo": "other"}) == 404
    assert post(content=rb'{"text": "x", "repo": "\ud83d"}') == 404
    assert post(json={"text": "x", "from_branch": "--all"}) == 400
    assert stage.http.get("/api/tasks").json()["items"] == []


def test_listings_are_paged_over_every_repo(stage, tmp_path):
    tasks = [stage.plan(stage.draft(name=f"n{number}")) for number in range(4)]
    stage.record(tasks[0], "plan_rejected", reason="")
    stage.settings(repos=[str(stage.make_repo(tmp_path / "other", {"a": "a"}))])
    assert "shop, other" in stage.http.post("/api/tasks", json={"text": "elsewhere"}).json()["fix"]
    elsewhere = stage.http.post("/api/tasks", json={"text": "elsewhere", "repo": "other"}).json()

    def walk(path, **query):
        offset = 0
        while offset is not None:
            page = stage.http.get(path, params={"limit": 2, "offset": offset, **query}).json()
            assert 0 < len(page["items"]) <= 2
            yield from page["items"]
            offset = page["next_offset"]

    waiting = [task.id for task in tasks[1:]]
    assert [task["id"] for task in walk("/api/tasks")] == [*waiting, elsewhere["id"], tasks[0].id]
    assert [task["id"] for task in walk("/api/tasks", status="review")] == waiting[::-1]
    assert [run["plan_id"] for run in walk("/api/runs")] == [task.id for task in reversed(tasks)]
    assert [event["id"] for event in walk("/api/events", repo="shop")] == list(range(17, 0, -1))
    assert len(list(walk("/api/events", task="n1", event_type="plan_created"))) == 1
    assert "elsewhere" in stage.http.get("/ui").text
    assert "elsewhere" not in stage.http.get("/ui?repo=shop").text


def test_the_event_stream_goes_on_from_where_it_was_left(stage):
    task = stage.draft()
    with stage.http.stream("GET", "/api/events/stream") as response:
        stage.record(task, "notice", text="first")
        place, event = next(events_of(response))
    assert event["detail"] == "first"
    stage.record(task, "notice", text="missed")
    with stage.http.stream("GET", "/api/events/stream", headers={"Last-Event-ID": place}) as response:
        assert next(events_of(response))[1]["detail"] == "missed"


def test_the_log_stream_sends_only_what_is_new(stage):
    task = stage.start_run(stage.draft(), said=["old"])
    cursor = stage.http.get("/api/tasks/task/log").json()["cursor"]
    with stage.http.stream("GET", "/api/tasks/task/log/stream", params={"cursor": cursor}) as response:
        stage.say(task, "new")
        assert next(events_of(response))[1]["lines"] == [{"kind": "text", "text": "new"}]
    assert stage.http.get("/api/tasks/none/log/stream").status_code == 404


def test_time_and_cost_add_up_by_step_and_by_day(stage):
    noon = utcnow().astimezone().replace(hour=12, minute=0)
    stage.now = noon - timedelta(days=2)
    task = stage.approve(stage.plan(usage=Usage(100, dollars=0.5), seconds=90), after=600)
    task = stage.finish(stage.work(task, usage=Usage(7)), usage=Usage(30, dollars=0.25))
    stage.now = noon - timedelta(days=1)
    stage.record(task, "task_merged")
    stage.record(stage.draft(), "task_blocked", block=Block("No."))
    stage.record(stage.record(stage.draft(), "task_blocked", block=Block("No.")), "task_retried")

    stages = stage.http.get(f"/api/tasks/{task.id}/timeline").json()["items"]
    assert [(s["name"], s["agent"], s["usage"]["input"]) for s in stages if s["agent"]] == [
        ("Planning", "claude", 100),
        ("Working", "codex", 7),
        ("Reviewing", "claude", 30),
    ]
    assert stages[1]["remarks"] == ["Approved by maintainer"]
    assert "<span>10m</span>" in stage.http.get(stage.page(task)).text

    days = stage.http.get("/api/usage", params={"days": 3}).json()["items"]
    assert [(day["runs"], day["usage"]["dollars"], day["outcomes"]) for day in days] == [
        (0, 0, {}),
        (0, 0, {"blocked": 1}),
        (3, 0.75, {"completed": 1}),
    ]
    assert "Claude Code 130, Codex 7</title>" in stage.http.get("/ui/usage").text


def test_a_note_knows_the_plans_that_used_it(stage):
    stage.commit(
        {
            NOTE: "---\ntitle: Signs\ntags: [arithmetic]\n---\nA minus: [it](../../plans/old.md)",
            "docs/plans/old.md": f"# A colleague's plan\n\nAs `{NOTE}` says.",
        }
    )
    stage.repo.index.refresh()
    task = stage.plan(notes=[NOTE])
    assert [hit["path"] for hit in stage.http.get("/api/knowledge?q=minus").json()["items"]] == [NOTE]
    assert stage.http.get("/api/knowledge/labels").json() == {
        "categories": {"maths": 1},
        "tags": {"arithmetic": 1},
    }
    used_by = stage.http.get("/api/knowledge/document", params={"path": NOTE}).json()["used_by"]
    assert [use["task"] or use["path"] for use in used_by] == [task.id, "docs/plans/old.md"]
    listing = stage.http.get("/ui/knowledge?tag=arithmetic&q=minus").text
    assert "<mark>minus</mark>" in listing
    assert "Used by 2 plans" in listing
    page = stage.http.get(f"/ui/knowledge/{stage.repo.key}/{NOTE}").text
    assert f'href="/ui/knowledge/{stage.repo.key}/docs/plans/old.md">it' in page
    assert stage.page(task) in page


def test_a_long_session_is_read_a_page_at_a_time(stage):
    calls = [line for n in range(4999) for line in tool("Bash", {"command": f"echo n{n}x"}, "ok")]
    stage.archive([prompt("Count"), *calls, reply("Counted.")])
    assert stage.http.get("/api/transcripts").json()["items"][0]["turns"] == 10_000
    (hit,) = stage.http.get("/api/transcripts/search?q=n4000x").json()["items"]
    turns = stage.http.get("/api/transcripts/aaaa/turns", params={"offset": hit["turn"] - 1}).json()["items"]
    assert "n4000x" in turns[0]["text"]
    assert stage.http.get("/api/transcripts/usage?by=agent").json()["items"][0]["input"] == 50_000

    link = f"/ui/transcripts/{A}?turn={hit['turn']}"
    assert link in stage.http.get("/ui/transcripts?q=n4000x").text
    page = stage.http.get(link).text
    assert page.count('id="turn-') == 200
    assert page.count(" open>") == 2  # the turn, and the group that it is folded in
    assert "Turns 8,001–8,200 of 10,000" in page


@pytest.mark.thorough
def test_secrets_are_redacted_everywhere(stage):
    stage.commit({NOTE: f"---\ntitle: Signs {KEY}\nsource: {KEY}\n---\nUse {KEY}"})
    stage.repo.index.refresh()
    task = stage.plan(stage.draft(KEY), f"```python\nkey = '{KEY}'\n```", KEY, said=[KEY])
    task = stage.work(stage.approve(task), {"calc.py": f"key = '{KEY}'\n"}, KEY)
    task = stage.finish(task, findings=[Finding("1", "P2", KEY, KEY)])
    with stage.http.stream("GET", "/api/events/stream") as response:
        stage.record(task, "notice", text=f"-----BEGIN PRIVATE KEY-----\n{KEY}")
        assert KEY not in str(next(events_of(response)))
    pages = [stage.page(task, tab) for tab in ("", "changes", "log", "log.txt", "change.diff", "plan.md")]
    pages += ["/ui", "/ui/knowledge", f"/ui/knowledge/{stage.repo.key}/{NOTE}", "/api/tasks", "/api/events"]
    pages += [f"/api/tasks/{task.id}{part}" for part in ("", "/diff", "/log", "/revisions")]
    for path in [*pages, "/api/knowledge", f"/api/knowledge/document?path={NOTE}"]:
        answer = stage.http.get(path)
        assert "[redacted]" in answer.text, path
        assert KEY[:12] not in answer.text, path
        assert not path.startswith("/api") or answer.json()


def test_a_pull_request_in_trouble_waits_on_the_board(stage):
    task = stage.finish(stage.work(stage.approve(stage.plan())))
    assert "Waiting for you" not in stage.http.get("/ui").text
    failing = PullRequest(
        "javascript:x", "abc", trouble="CI failed.", trouble_detail="E 3 != 4", causes=["ci"]
    )
    stage.record(task, "pull_request_changed", pull_request=failing)
    assert "CI failed." in stage.http.get("/ui").text.partition('id="going"')[0]
    page = stage.http.get(stage.page(task)).text
    assert ("E 3 != 4" in page, 'value="fix_pull_request"' in page, "javascript:" in page) == (
        True,
        True,
        False,
    )
