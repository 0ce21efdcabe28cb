"""The parts that need no server."""

import os
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from codabot.agents.agent import AgentRequest
from codabot.config import files
from codabot.config.settings import UserSettings
from codabot.loop.host import Job
from codabot.workers import messages, sessions, stream
from codabot.workers.payloads import PayloadStore, TooLarge
from codabot.workers.prompt_files import named_files

SESSION = "0199c0de-0000-7000-8000-000000000001"


@pytest.mark.parametrize(
    "url",
    [
        "git@github.com:Acme/shop.git",
        "github.com:acme/shop",
        "ssh://git@github.com:22/acme/shop.git",
        "https://github.com/acme/shop/",
        "https://x-access-token:made-up@GitHub.com/acme/shop.git",
    ],
)
def test_a_repo_has_one_name_however_it_is_reached(url):
    assert messages.name_in(url, Path("/")) == "github.com/acme/shop"


@pytest.mark.parametrize("url", ["/srv/shop.git", "file:///srv/shop.git/", "../shop.git", "/srv/shop/.git"])
def test_so_does_one_on_disk(url):
    assert messages.name_in(url, Path("/srv/checkout")) == "/srv/shop"


def load(tmp_path, text):
    (tmp_path / "config.yaml").write_bytes(text.encode())
    return files.load(tmp_path / "config.yaml", UserSettings).workers


def test_settings_read_as_people_type_them(tmp_path):
    text = "\ufeffworkers:\r\n  temporal: Temporal.internal\r\n\r\n  tls: Yes\r\n  agents: Codex\r\n"
    settings = load(tmp_path, text)
    assert (settings.temporal, settings.agents) == ("Temporal.internal:7233", ["codex"])
    assert settings.tls is not None
    assert load(tmp_path, "workers: {temporal: '[::1]:7000', tls: off}").tls is None


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{temporal: 'grpc://host:7233'}", "write it as HOST:PORT"),
        ("{temporal: 'host:99999'}", "write it as HOST:PORT"),
        ("{temporal: host, tls: {cert: a.pem}}", "`cert` and `key` go together"),
        ("{temporal: host, lost_after: 1s}", "at least 3s"),
        ("{temporal: host, slot: 2}", "Did you mean `slots`"),
    ],
)
def test_bad_settings_are_explained(tmp_path, text, message):
    with pytest.raises(files.SettingsError, match=message):
        load(tmp_path, f"workers: {text}")


@given(st.lists(st.tuples(st.binary(max_size=30) | st.just(b"\n"), st.booleans()), max_size=12))
def test_the_mirror_ends_equal_whichever_heartbeats_it_missed(tmp_path_factory, writes):
    worker, coordinator = tmp_path_factory.mktemp("worker"), tmp_path_factory.mktemp("coordinator")
    relay = stream.OutputSender("ash", worker / "stdout", PayloadStore(None, "key"), {})
    for data, heard in writes:
        with (worker / "stdout").open("ab") as file:
            file.write(data)
        relay.catch_up()
        if heard:
            stream.OutputReceiver(coordinator, PayloadStore(None, "key")).take(relay.beat)
    relay.catch_up(to_end=True)
    stream.OutputReceiver(coordinator, PayloadStore(None, "key")).take(relay.beat)
    assert (coordinator / "stdout").read_bytes() == b"".join(data for data, _ in writes)


def test_with_no_bucket_a_flood_leaves_a_marked_gap_and_its_end(tmp_path):
    (coordinator := tmp_path / "coordinator").mkdir()
    relay = stream.OutputSender("ash", tmp_path / "stdout", PayloadStore(None, "key"), {})
    for data in (b"first\n", b"flood\n" * 500_000, b"last\n"):
        with (tmp_path / "stdout").open("ab") as file:
            file.write(data)
        relay.catch_up()
        stream.OutputReceiver(coordinator, PayloadStore(None, "key")).take(relay.beat)
    text = (coordinator / "stdout").read_text()
    assert text.startswith(f"first\n\n[{3_000_000 - stream.WIDE_WINDOW_BYTES:,} bytes of output are missing")
    assert text.endswith("flood\nlast\n")
    assert text.count("last") == 1


def test_with_no_bucket_what_temporal_would_refuse_is_refused_first():
    with pytest.raises(TooLarge, match="Set `s3:`"):
        PayloadStore(None, "key").pack("order", {"picture": os.urandom(2 << 20)})


def test_a_parcel_can_write_nothing_but_its_own_session(home):
    names = [f"{SESSION}.jsonl", f"{SESSION}/subagents/agent-1.jsonl", f"{SESSION}/../../../settings.json"]
    parcel = {f"session/{name}": b"{}" for name in [*names, "other.jsonl", "/etc/passwd"]}
    for worktree in ("/old", "/new place"):
        sessions.install("claude", SESSION, parcel, Path(worktree))
    written = sorted(str(path.relative_to(home)) for path in home.rglob("*") if path.is_file())
    assert written == [f".claude/projects/-new-place/{name}" for name in names[:2]]
    assert sessions.gather("claude", SESSION) == {f"session/{name}": b"{}" for name in names[:2]}


def test_only_files_that_the_agent_may_read_are_sent(tmp_path):
    (notes := tmp_path / "my notes").mkdir()
    for path in (notes / "a b.md", notes / "unnamed.md", tmp_path / "private"):
        path.write_text(path.name)
    (notes / "link.md").symlink_to(tmp_path / "private")
    named = [
        notes / "a b.md",
        notes / "link.md",
        notes / "../private",
        notes / "gone.md",
        tmp_path / "private",
    ]
    job = Job(1, AgentRequest("claude", {}, True, readable=[str(notes)]))
    assert named_files(job, "\n".join(f"- Title: {path}" for path in named)) == {str(named[0]): b"a b.md"}
