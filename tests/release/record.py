"""Makes the files in `94cfffd/`, by running that release on made-up data. They are not to be made again
to get a test to pass. In a checkout of the release, with its own environment:

    PYTHONPATH=. .venv/bin/python -B PATH/TO/tests/release/record.py
"""

# Its imports name the modules of the release, not those of today.
# ruff: noqa: I001
import json
import os
import re
import shutil
import signal
import sqlite3
import sys
import tarfile
import tempfile
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

import installation
import surface
from installation import FOLDER, RECORDED, REPO_KEY

from codabot.demo.model_server import CallTool, Shell, WriteFile
from codabot.demo.slack import GENERAL, blocks
from codabot.service.verbs import VERBS
from codabot.state.machine import TRANSITIONS
from tests.github.stand_in import FakeGitHub
from tests.support import answers
from tests.support.waiting import until
from tests.support.world import CHECK, FIXED, Hold, World
from tests.talk.test_questions import without_sandbox
from tests.trackers.fake_jira import FakeJira
from tests.transcripts import samples

GOOD_WORK = [WriteFile("calc.py", FIXED), answers.work()]
BAD_WORK = [WriteFile("calc.py", f"{FIXED}# BUG\n"), answers.work()]
QUESTION = [CallTool("coda", "ask", {"question": "Floats too?", "options": ["Integers", "Floats"]})]


class Recorder:
    """Plays each scene, and keeps every click with the journal entry that it led to."""

    def __init__(self, world):
        self.world, self.slack, self.plays, self.clicks = world, world.slack, world.plays, []

    def press(self, label, leads_to, text=None, message=None):
        world = self.world
        if message is None:
            seen = lambda card: f", {world.task.state_position}, " in str(card.blocks)  # noqa: E731
            message = until(lambda: seen(card := world.card(label)) and card, label)
        task, modals = world.task, len(self.slack.modals)
        action = self.slack.click(message, label).envelope["payload"]["actions"][0]
        click = {"task": task.id, "label": label, "action_id": action["action_id"], "value": action["value"]}
        if text:
            modal = until(lambda: self.slack.modals[modals:])[0]
            self.slack.submit(modal, text)
            click |= {"modal": modal.payload, "text": text}
        later = lambda: installation.journal(world, task.id)[task.position :]  # noqa: E731
        entry = until(lambda: [entry for entry in later() if entry["type"] == leads_to], leads_to)[0]
        self.clicks.append(click | {"after": entry["position"] - 1, "leads_to": leads_to})
        print(task.id, label, flush=True)

    def request(self, text):
        before = len(self.world.tasks())
        self.slack.slash(text)
        until(lambda: len(self.world.tasks()) > before, text)

    def quick(self, name, work):
        self.plays["work"] = work
        self.world.adopt("--quick", name=name)
        self.press("Approve", "plan_approved")

    def whole_change(self):
        world, plays = self.world, self.plays
        plays["plan"] = QUESTION
        report = self.slack.say("add(2, 2) gives 0 — «zéro» <b>", files={"run.log": "got 0"})
        self.slack.mention("make add() add", thread=report.message)
        world.card("Floats too?")
        self.press("Floats", "task_resumed")
        world.until(lambda _: len(world.entries("task_waiting")) == 2)
        plays["plan"] = [answers.plan()]
        self.press("Answer…", "task_resumed", "Only integers")
        world.until("review")
        plays["plan"] = [answers.plan(steps=["Change the operator in calc.py.", "Keep the signature."])]
        self.press("Request changes", "changes_requested", "Keep the signature")
        world.until("review")
        plays["work"] = working = Hold(answers.work())
        self.press("Approve", "plan_approved")
        working.wait()
        plays["work"] = self.bad_then_good
        plays["review"] = [answers.review(answers.finding("P2", "No test"), answers.finding("P3", "A nit"))]
        self.slack.mention("add a docstring too", thread=report.message)
        world.until("completed")
        findings = world.thread("Review findings")
        self.press("Dismiss", "finding_dismissed", message=findings)
        until(lambda: "dismissed" in self.slack.latest(findings).content)
        plays["work"] = [WriteFile("nit.txt", "picked\n"), answers.work()]
        self.press("Fix", "follow_up_requested", message=self.slack.latest(findings))
        world.until("completed")

    def bad_then_good(self, turn):
        moves = GOOD_WORK if self.world.entries("fix_requested") else BAD_WORK
        return moves[min(len(turn.results), 1)]

    def talks(self):
        self.plays["plan"] = [answers.plan(title="Use plus")]
        self.request("ask what does add() do?")
        self.world.until("completed")
        self.request("brainstorm ways to add")
        self.world.until("completed")
        self.press("Plan this", "brainstorm_chosen")
        self.world.until("review")

    def refusals(self):
        world = self.world
        world.adopt(name="rejected")
        self.press("Reject", "plan_rejected")
        self.press("Say why", "rejection_explained", "Not needed")
        world.adopt("--quick", name="cancelled")
        self.press("Run tonight", "plan_approved")
        self.plays["work"] = working = Hold(answers.work())
        self.press("Start now", "task_resumed")
        working.wait()
        self.press("Cancel", "task_cancelled")
        world.until(lambda task: task.step is None)
        world.adopt("--quick", name="tonight")
        self.press("Run tonight", "plan_approved")

    def blocks(self):
        world = self.world
        world.repo_settings(checks=[CHECK], fix_rounds=0)
        self.quick("skipped", BAD_WORK)
        world.until("blocked")
        self.press("Retry", "task_retried")
        world.until("blocked")
        self.press("Retry with a note", "task_retried", "Look at line 3")
        world.until("blocked")
        self.press("Continue anyway", "step_skipped")
        world.until("completed")
        self.quick("blocked", [answers.work(outcome="no such outcome")])
        world.until("blocked")
        self.quick("taken", BAD_WORK)
        world.cli("take", world.until("blocked").id, "--no-agent")
        self.quick("question", QUESTION)
        world.card("Floats too?")
        world.settings(budgets={"task": {"tokens": 1}})
        self.plays["work"] = GOOD_WORK
        self.request("plan stay within the budget")
        world.until(lambda task: task.status == "review" or task.wait)
        if not world.task.wait:
            self.press("Approve", "plan_approved")
        world.until(lambda task: task.wait)
        self.press("Go on", "task_resumed")
        world.until(lambda task: task.wait or task.status == "review")
        world.settings(budgets=None)

    def permissions(self):
        world, path = self.world, self.world.env["PATH"]
        world.stop()
        without_sandbox(world)
        world.settings(agents={"routing": {"work": "claude"}})
        world.start()
        self.quick("permission", [Shell(f"sh -c 'echo > {name}.txt'") for name in "aabc"])
        for asked, label in enumerate(("Allow once", "Allow for this task", "Deny"), 1):
            world.until(lambda _, asked=asked: len(world.entries("task_waiting")) == asked)
            self.press(label, "task_resumed")
        world.until(lambda task: task.wait or task.block)
        world.stop()
        world.env["PATH"] = path
        world.settings(agents={"routing": None})

    def pull_requests(self):
        world = self.world
        github = FakeGitHub(world)
        world.repo_settings(checks=[CHECK], pull_request=True)
        world.start()
        self.quick("merged", GOOD_WORK)
        world.card("Pull request #1")
        github.check("lint", "failure", "E501")
        world.card("CI failed")
        self.press("Dismiss", "trouble_dismissed")
        github.check("tests", "failure", "FAILED test_add.py")
        world.card("CI failed: tests")
        self.plays["work"] = [WriteFile("test_add.py", "assert True\n"), answers.work(summary="Added it.")]
        self.press("Fix", "follow_up_requested")
        until(lambda: "Added it." in github.pulls[0]["body"])
        self.quick("conflicting", [WriteFile("calc.py", FIXED.replace("a + b", "b + a")), answers.work()])
        world.card("Pull request #2")
        github.merge()
        world.until(lambda task: task.merged, -2)
        world.until(lambda task: task.pull_request.trouble)
        world.stop()
        world.git("merge", "-q", "--ff-only", "origin/main")
        world.git("remote", "remove", "origin")
        world.git("config", "--remove-section", f"url.{github.bare}")

    def tracker(self):
        world, site = self.world, FakeJira()
        world.callback(site.close)
        row = site.open("add() subtracts", "2 + 2 gives 0.")
        world.settings(trackers={**site.hosts, "poll": "1s"})
        tracker = {"kind": "jira", "project": "ENG", "conflicts": "manual"}
        world.repo_settings(checks=[CHECK], tracker=tracker | {"create": "on_request"})
        world.env |= site.secrets
        world.start()
        self.request(f"plan --quick {row.key}")
        world.until("review")
        row.title = "add() gives the difference"
        world.until(lambda _: world.entries("issue_changed"))
        self.request("plan keep the title in step")
        task = world.until(lambda task: task.status == "review" and task.issue and task.sync.links)
        for number, label in enumerate(("Keep Jira's", "Keep codabot's")):
            site.fault = lambda _: "down"
            self.plays["plan"] = [answers.plan(title=f"Ours {number}")]
            world.cli("revise", task.id, "Name it better")
            world.until("review")
            site.find(task.issue.key).title = f"Theirs {number}"
            site.fault = lambda _: None
            asking = lambda label=label: [m for m in self.slack.history() if label in m.buttons]  # noqa: E731
            self.press(label, "issue_conflict_settled", message=until(asking, label)[0])
            until(lambda asking=asking: not asking())
        world.repo_settings(checks=[CHECK])

    def leave_things_pending(self):
        """A queued task, a card that isn't posted, and a mention that is acked but not yet acted on."""
        world, slack = self.world, self.slack
        world.settings(hooks={"task_created": ["exit 3"]})
        for text in ("quiet 03:00-03:01", "schedule every monday 09:00 update the dependencies", "pause"):
            slack.slash(text)
        world.whisper("aused")
        slack.open_home()
        until(lambda: slack.homes)
        slack.slash("digest")
        self.request("plan queued")
        world.until(lambda task: task.card and world.entries("notice"))
        slack.rate_limit("chat.postMessage", 30)
        self.request("plan not yet announced")
        until(lambda: any(call.error == "ratelimited" for call in slack.calls))
        slack.delay("conversations.replies", 60)
        slack.mention("plan this acked request", thread=slack.say("An error", channel=GENERAL).message)
        world.kill()

    def play(self):
        world = self.world
        plan = "---\ntitle: {}\n---\n1. Round each line.\n"
        found = {"active/2026-01-02-vat": "Add VAT", "active/2026-01-03-tips": "Add tips"}
        found["completed/2026-01-01-cents"] = "Count in cents"
        world.commit({f"docs/plans/{name}.md": plan.format(title) for name, title in found.items()})
        world.commit({"docs/solutions/money/rounding.md": plan.format("Rounding loses cents")})
        start = datetime.now(UTC) + timedelta(hours=6)
        world.settings(quiet_hours={"start": f"{start:%H}:00", "end": f"{start:%H}:30", "timezone": "UTC"})
        world.start()
        world.cli("work", "docs/plans/active/2026-01-03-tips.md")
        for scene in (
            *(self.whole_change, self.talks, self.refusals, self.blocks, self.permissions),
            *(self.pull_requests, self.tracker, self.leave_things_pending),
        ):
            scene()
        missing = set(TRANSITIONS) - {entry.type for entries in world.journals() for entry in entries}
        assert not missing, missing


def archive_sessions(world):
    """Replace the runs' transcripts, which hold the CLIs' own prompts, with made-up ones."""
    shutil.rmtree(world.home / ".local/share/coda")
    shutil.rmtree(world.home / ".claude/projects")
    shutil.rmtree(world.home / ".codex/sessions")
    os.environ["HOME"] = str(world.home)
    edit = samples.tool("Write", {"file_path": "/code/shop/tax.py"}, "ok")
    claude = [samples.prompt("Round the VAT"), *edit, samples.reply("Rounded.", tokens=(10, 2, 300, 4000))]
    samples.write(samples.claude_file(), claude)
    opening = samples.codex("session_meta", id=samples.B, cwd="/code/shop")
    samples.write(samples.codex_file(samples.B), [opening, *samples.codex_turn("1", "Add coupons", [1, 2])])
    samples.write(samples.claude_file(samples.C), [samples.prompt("Forget this", session=samples.C)])
    world.cli("transcripts", "import", world.home / ".claude/projects", world.home / ".codex/sessions")
    samples.write(samples.claude_file(), [samples.prompt("And the tips"), samples.reply("Done.")], "ab")
    note = {"path": str(world.home / ".claude"), "agent": "claude", "session": samples.A, "step": "plan"}
    note |= {"task": "2026-01-02-vat", "repo": "/code/shop"}
    world.write({".local/share/coda/inbox/run-a": json.dumps(note)}, world.home)
    world.cli("transcripts", "sync", "--queued")
    world.cli("transcripts", "forget", samples.C, "--yes")
    world.cli("transcripts", "export", world.folder / "bundle.tar.gz")


def placeholders(world):
    return {str(world.folder): FOLDER, world.repo_state().name: REPO_KEY, str(Path.cwd()): "/recorded/code"}


def save(name, value, world):
    text = json.dumps(value, indent=0, ensure_ascii=False)
    (RECORDED / f"{name}.json").write_text(installation.replace_text(text, placeholders(world)) + "\n")


def pack(world, staging):
    """Keep the repo, the state and the archive, but no worktree, log or token, and one task's runs."""
    state, first = world.repo_state(), next(task for task in world.tasks() if task.follow_ups)
    shutil.rmtree(state / "worktrees")
    for runs in (state / "runs").iterdir():
        if runs.name != first.id:
            shutil.rmtree(runs)
    shutil.rmtree(world.repo / ".git/worktrees", ignore_errors=True)
    world.git("gc", "-q", "--prune=now")
    for path in list(world.folder.rglob("*.db")):
        with closing(sqlite3.connect(path)) as db:
            db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    unwanted = ("*.log*", "*.lock", "web-token", "bot.json", "hooks", "logs", "FETCH_HEAD", "*-wal", "*-shm")

    def ignore(folder, names):
        special = [n for n in names if not (Path(folder, n).is_dir() or Path(folder, n).is_file())]
        if "attachments" in folder:
            return special
        return [*special, *shutil.ignore_patterns(*unwanted)(folder, names)]

    for part in (
        world.repo.name,
        "home/.local/state/coda",
        "home/.local/share/coda",
        "home/.config/coda/users",
    ):
        shutil.copytree(world.folder / part, staging / part, ignore=ignore)
    shutil.copy(world.folder / "bundle.tar.gz", staging)
    kept = (staging / state.relative_to(world.folder)).rename(
        staging / "home/.local/state/coda/repos" / REPO_KEY
    )
    journals = "".join(path.read_text() for path in (kept / "journals").iterdir())
    addresses = dict.fromkeys(re.findall(r"http://127\.0\.0\.1:\d+", journals), "https://example.com")
    printed = "".join(path.read_text() for path in kept.glob("runs/*/*/stdout"))
    addresses |= dict.fromkeys(re.findall(r"/tmp/coda-\w+", printed), "/recorded/temp")
    installation.replace_in_files(
        staging, {world.env["PATH"]: "/usr/bin:/bin"} | placeholders(world) | addresses
    )
    shutil.move(kept / "journals", RECORDED / "journals")

    def anonymous(member):
        return member.replace(uid=0, gid=0, uname="", gname="", deep=False)

    with tarfile.open(RECORDED / "installation.tar.xz", "w:xz") as archive:
        for part in sorted(staging.iterdir()):
            archive.add(part, part.name, filter=anonymous)


def record_outputs(world):
    """What the release says about the unpacked installation."""
    installation.unpack(world)
    tasks = sorted(path.stem for path in (RECORDED / "journals").iterdir())
    whole = next(task for task in tasks if task.endswith("make-add-add"))
    commands = ["status --all", "events --limit 10000", "runs --limit 10000", "usage --since 3650d"]
    commands += [f"logs {whole}", "search rounding", "recall rounding", "history VAT"]
    commands += ["transcripts list", "transcripts usage --by agent --by task", "transcripts search coupons"]
    commands += [f"transcripts show {samples.A}", *(f"show {task}" for task in tasks)]
    save("outputs", {command: world.json(*command.split()) for command in commands}, world)

    names = {"commands": surface.commands(), "settings": surface.settings()}
    names["mcp"] = surface.mcp_tools(world, "-m", "codabot", "mcp")
    names["slash"] = [" ".join([name, *re.findall(r"--[\w-]+", verb.usage)]) for name, verb in VERBS.items()]
    keys = {}
    world.write({"docs/solutions/money/broken.md": "---\ntitle: [\n---\n"})
    for command in ("digest 3650d", "doctor", "lint"):
        printed = world.cli(*command.split(), "--json", ok=None).stdout
        keys[command] = sorted(set(surface.json_keys(json.loads(printed), command)))
    world.start(slack=False)
    names["api"] = list(surface.api(surface.web_client(world).get("/api/openapi.json").json()))
    save("surface", {kind: sorted(set(found)) for kind, found in names.items()} | {"json": keys}, world)


def record_prefixes(world):
    installation.unpack(world)
    installation.copy_every_prefix(world)
    save("prefixes", {row["id"]: row["status"] for row in world.json("status", "--all")}, world)


def record_installation(world):
    recorder = Recorder(world)
    world.env |= {"USER": "maintainer", "LOGNAME": "maintainer"}
    recorder.play()
    archive_sessions(world)
    shutil.rmtree(RECORDED, ignore_errors=True)
    RECORDED.mkdir()
    posted = [*world.slack.posted.values(), *world.slack.views.values()]
    controls = [element for seen in posted for _, element in blocks.controls(seen.blocks)]
    last = {element["action_id"].partition(":")[0]: element for element in controls}
    opening = [last[name] for name in ("read_plan", "view_diff", "preferences", "focus", "open_task")]
    save("buttons", {"clicks": recorder.clicks, "opening": opening}, world)
    pack(world, world.folder / "staging")


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.default_int_handler)  # the bot must not inherit an ignored SIGINT
    for part in (record_installation, record_outputs, record_prefixes):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            with tempfile.TemporaryDirectory() as folder, World(Path(folder).resolve()) as world:
                part(world)
