import socket
import subprocess
from pathlib import Path

import kubernetes_validate
import pytest
import yaml
from click.testing import CliRunner

from codabot.cli.main import main
from codabot.config import files
from codabot.config.settings import UserSettings
from codabot.deploy import kubernetes
from codabot.service import bot_status
from tests.support.waiting import need, until
from tests.support.world import World

TOP = Path(__file__).parents[2]
URL = "https://git.example.com/team/app.git"
TEAM = {
    "workers": {"temporal": "temporal.example.com", "tls": {"ca": "~/ca.pem", "server_name": "t"}},
    "s3": {"bucket": "ours", "profile": "laptop"},
}


@pytest.fixture
def world(tmp_path, monkeypatch):
    with World(tmp_path) as world:
        monkeypatch.setenv("HOME", str(world.home))
        monkeypatch.chdir(world.repo)
        world.git("remote", "add", "origin", URL.replace("//", "//me:made-up-password@"))
        yield world


def deploy(*arguments, code=0):
    argv = ["deploy", "kubernetes", "--image", "codabot:1.2.3", *arguments]
    result = CliRunner().invoke(main, argv, catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


def objects(*arguments):
    found = list(yaml.safe_load_all(deploy(*arguments).stdout))
    return {(o["kind"], o["metadata"]["name"].rpartition("-")[2]): o for o in found}


def pod(workload):
    return workload["spec"]["template"]["spec"]


def settings_in(config_map, folder):
    (folder / "config.yaml").write_text(config_map["data"]["config.yaml"])
    return files.load(folder / "config.yaml", UserSettings)


def secrets_of(workload):
    return {source["secretRef"]["name"] for source in pod(workload)["containers"][0]["envFrom"]}


def test_a_team_gets_valid_objects_and_each_pod_only_its_own_secrets(world, tmp_path):
    world.settings(**TEAM, agents={"sandbox": {"writable": str(world.home / ".npm")}})
    world.write({".config/coda/.env": "SLACK_BOT_TOKEN=xoxb-made-up-for-this-test\n"}, world.home)
    found = objects("--workers", "5", "--name", "ours")
    for manifest in found.values():
        kubernetes_validate.validate(manifest, "1.33", strict=True)
    coordinator, workers = found["StatefulSet", "coordinator"], found["Deployment", "worker"]
    assert (coordinator["spec"]["replicas"], workers["spec"]["replicas"]) == (1, 5)
    assert secrets_of(coordinator) == {"ours-bot", "ours-servers"}
    assert secrets_of(workers) == {"ours-agents", "ours-servers"}
    assert "hostUsers" not in pod(coordinator) and pod(workers)["hostUsers"] is False
    assert "made-up" not in str(found) and str(world.home) not in str(found)

    worker = settings_in(found["ConfigMap", "worker"], tmp_path)
    assert worker.workers.repos == [URL] and worker.slack.owner is None and worker.s3.profile is None
    assert (str(worker.workers.tls.ca), worker.workers.tls.server_name) == ("/etc/coda-tls/ca.crt", "t")
    assert "ours-tls" in str(pod(workers)["volumes"])

    pod(workers)["hostUser"] = False
    with pytest.raises(kubernetes_validate.ValidationError):
        kubernetes_validate.validate(workers, "1.33", strict=True)


def test_restricted_pods_are_confined_and_run_only_claude(world, tmp_path):
    routing = {"plan": {"agent": "claude", "model": "opus"}, "work": "codex"}
    world.settings(workers={"temporal": "temporal.example.com", "tls": True}, agents={"routing": routing})
    found = objects("--restricted")
    kubernetes_validate.validate(found["Deployment", "worker"], "1.33", strict=True)
    assert "Unconfined" not in str(found) and "Unmasked" not in str(found)
    settings = settings_in(found["ConfigMap", "coordinator"], tmp_path)
    assert {route.agent for _, route in settings.agents.routing} == {"claude"}
    assert settings.agents.routing.plan.model == "opus"
    assert settings.workers.agents == ["claude"] and settings.workers.tls is not None


@pytest.mark.thorough
def test_the_coordinators_commands_bring_up_a_bot_that_passes_its_probe(world, tmp_path, monkeypatch):
    need("curl")
    with socket.create_server(("127.0.0.1", 0)) as free:
        world.settings(web={"port": free.getsockname()[1]})
    found = objects()
    assert set(found) == {("ConfigMap", "coordinator"), ("StatefulSet", "coordinator")}
    spec = pod(found["StatefulSet", "coordinator"])
    settings_in(found["ConfigMap", "coordinator"], tmp_path)
    (volume := tmp_path / "volume").mkdir()
    identity = (world.home / ".gitconfig").read_text()
    (volume / ".gitconfig").write_text(f'{identity}[url "{world.repo}"]\ninsteadOf = {URL}\n')
    monkeypatch.setenv("HOME", str(volume))
    world.env = {"HOME": str(volume), "PATH": world.env["PATH"]}
    prepare = [word.replace("/etc/coda/", f"{tmp_path}/") for word in spec["initContainers"][0]["command"]]
    subprocess.run(prepare, env=world.env, check=True)
    world.commit({"new.txt": ""})
    subprocess.run(prepare, env=world.env, check=True)
    assert (volume / "repos/my repo/new.txt").exists()

    container = spec["containers"][0]
    probe = lambda: subprocess.run(container["livenessProbe"]["exec"]["command"]).returncode  # noqa: E731
    assert probe() != 0 and container["args"] == ["start"]
    world.repo = volume
    world.start(slack=False)
    until(lambda: bot_status.running().url, "the page")
    assert probe() == 0 and "Serving my repo" in world.output


@pytest.mark.parametrize(
    ("settings", "arguments", "cause"),
    [
        ({}, ["--workers", "2"], "need a Temporal server"),
        ({}, ["--name", "Ours"], "is not a valid value for --name"),
        ({}, ["--storage", "lots"], "is not a valid value for --storage"),
        ({"workers": {"temporal": "localhost:7233"}}, [], "`workers.temporal` names this machine"),
        ({"agents": {"acp": {"goose": {"env": {"MY_KEY": "short"}}}}}, [], "written to a ConfigMap"),
        ({"slack": {"owner": None}}, [], "no owner"),
        ({"hooks": {"*": "notify --token ghp_" + "a" * 30}}, [], "hold a secret"),
    ],
)
def test_what_could_not_work_is_refused(world, settings, arguments, cause):
    world.settings(**settings)
    result = deploy(*arguments, code=1)
    assert cause in result.stderr and not result.stdout


def test_repos_must_be_on_a_server(world):
    assert "as it was pushed" in deploy().stderr
    world.git("remote", "set-url", "origin", "git@git.example.com:team/app.git")
    assert "git@git.example.com:team/app.git" in deploy().stdout
    world.git("remote", "set-url", "origin", str(world.folder))
    assert "no remote that a pod could clone" in deploy(code=1).stderr


def test_the_image_has_the_user_that_pods_run_as():
    dockerfile = (TOP / ".ci/Dockerfile").read_text()
    assert f"USER {kubernetes.USER}:" in dockerfile and f"HOME={kubernetes.HOME} " in dockerfile


def test_the_workflows_pass_actionlint():
    workflows = sorted((TOP / ".github/workflows").glob("*.yml"))
    done = subprocess.run([need("actionlint"), *workflows], cwd=TOP, capture_output=True, text=True)
    assert workflows and done.returncode == 0, done.stdout + done.stderr
