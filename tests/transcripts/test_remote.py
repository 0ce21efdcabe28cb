"""Against a real SeaweedFS."""

import shutil

import pytest

from codabot.config import paths
from codabot.tasks.errors import NotFound
from codabot.transcripts import bucket
from tests.support.s3 import free_ports, s3, s3_server  # noqa: F401
from tests.support.waiting import until
from tests.transcripts.samples import (
    A,
    B,
    claude_file,
    codex,
    codex_file,
    codex_turn,
    contents,
    prompt,
    write,
)

pytestmark = pytest.mark.thorough  # the server is slow to start


@pytest.fixture
def store(s3, configure):  # noqa: F811
    configure(s3.yaml)
    return s3


@pytest.fixture
def machine(home, monkeypatch):
    return lambda name: monkeypatch.setenv("XDG_DATA_HOME", str(home / name))


def test_a_second_machine_restores_the_same_bytes_from_the_bucket_alone(run, home, store, machine):
    write(claude_file(A), [prompt("hello"), b"\xff half a line"])
    write(codex_file(B), [codex("session_meta", id=B, cwd="/x"), *codex_turn("t", "hi", [1])])
    run("import")
    write(claude_file(A), [b"\n", prompt("again")], "ab")
    assert "bytes in 1 session." in run("import").splitlines()[-1]
    archive, listed = contents(paths.data_dir() / "archive"), run.json("list")
    originals = {folder: contents(home / folder) for folder in (".claude", ".codex")}
    for folder in (".claude", ".codex", ".local"):
        shutil.rmtree(home / folder)
    machine("second")
    run("restore")
    assert contents(paths.data_dir() / "archive") == archive
    assert run.json("list") == listed
    for session in (A, B):
        run("extract", session)
    assert {folder: contents(home / folder) for folder in originals} == originals


def test_the_bot_archives_and_uploads_in_the_background(world, store):
    write(world.home / f".claude/projects/shop/{A}.jsonl", [prompt("hello")])
    world.write(
        {".config/coda/.env": "".join(f"{k}={v}\n" for k, v in store.environment.items())}, world.home
    )
    world.settings(transcripts={"follow": True}, s3=store.settings.model_dump(exclude_none=True))
    world.start(slack=False)
    assert A in until(store.keys, lambda: world.output)[0]
    until((world.home / ".local/share/coda/uploaded-to").exists)


def test_uploads_wait_out_an_outage(run, store, configure, monkeypatch):
    write(claude_file(A), [prompt("hello")])
    run("import")
    write(claude_file(B), [prompt("offline", session=B)])
    monkeypatch.setattr(bucket, "ATTEMPTS", 1)
    configure(store.yaml.replace(store.settings.endpoint, f"http://127.0.0.1:{free_ports(1)[0]}"))
    assert "queued" in run("import")
    assert run.found("offline") == [(B, 1)]
    assert "can't be reached" in run("sync", ok=False)
    configure(store.yaml)
    run("sync", "--queued")
    assert [key.split("/")[4] for key in store.keys()] == [A, B]  # noqa: SIM118
    assert list((paths.data_dir() / "uploads").iterdir()) == []


@pytest.mark.parametrize("versioned", [False, True])
def test_forgetting_reaches_the_bucket_and_other_machines(run, store, machine, versioned):
    name = store.settings.bucket
    if versioned:
        store.client.put_bucket_versioning(Bucket=name, VersioningConfiguration={"Status": "Enabled"})
    write(claude_file(A), [prompt("hello")])
    run("import")
    machine("second")
    run("restore")
    run("forget", A)
    machine(".local/share")
    write(claude_file(A), [prompt("written since")], "ab")
    run("sync")
    assert run.json("list") == []
    versions = store.client.list_object_versions(Bucket=name).get("Versions", [])
    assert {*store.keys(), *(version["Key"] for version in versions)} == {
        f"coda/transcripts/v1/forgotten/claude/{A}"
    }


def test_a_damaged_object_is_reported_and_the_rest_is_restored(run, store, machine):
    for session in (A, B):
        write(claude_file(session), [prompt("hello", session=session)])
    run("import")
    at = {"Bucket": store.settings.bucket, "Key": store.keys()[0]}
    store.client.put_object(**at, Body=b"rot", Metadata=store.client.head_object(**at)["Metadata"])
    store.client.put_object(Bucket=at["Bucket"], Key="coda/transcripts/v1/claude/stray.txt", Body=b"")
    machine("second")
    assert "is damaged" in run("restore", ok=False)
    assert run.found("hello") == [(B, 1)]
    store.client.delete_object(**at)
    machine(".local/share")
    run("sync")
    machine("second")
    run("restore")
    assert len(run.found("hello")) == 2


def test_an_upload_that_is_altered_on_its_way_is_refused(store):
    folder = bucket.Bucket(store.settings, "test")
    folder._client.meta.events.register(
        "before-call.s3.PutObject", lambda params, **_: params.update(body=b"bent")
    )
    with pytest.raises(bucket.BucketError, match="Digest"):
        folder.put("name", b"true")
    with pytest.raises(NotFound):
        folder.get("name")


def test_mistakes_in_the_setup_are_named(run, store, configure, monkeypatch):
    assert "holds no transcripts" in run("restore", ok=False)
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.delenv(name)
    assert "There are no keys for S3" in run("sync", ok=False)
    paths.env_file().write_text("".join(f"{name}={value}\n" for name, value in store.environment.items()))
    assert "is up to date" in run("sync")
    configure(store.yaml.replace(store.settings.bucket, "missing"))
    assert "There is no bucket `missing`" in run("sync", ok=False)
