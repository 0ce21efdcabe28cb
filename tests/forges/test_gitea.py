"""What only Gitea does, on a real one."""

import json
from contextlib import closing

import pytest

from codabot.forges.gitea.forge import Gitea
from tests.support.gitea import REPO
from tests.support.waiting import until

pytestmark = pytest.mark.thorough
NAME = "acme/calc"
WORKFLOW = "on: pull_request\njobs:\n  tests:\n    runs-on: any\n    steps:\n      - run: make test\n"


@pytest.fixture
def forge(world, gitea, monkeypatch):
    monkeypatch.setenv("HOME", str(world.home))
    with closing(Gitea(gitea.url)) as forge:
        yield forge


def test_a_token_that_is_no_admins_still_tells_who_may_write(gitea, forge, monkeypatch):
    monkeypatch.setenv("GITEA_TOKEN", gitea.tokens["writer"])
    users = ("maintainer", "writer", "reader", "nobody")
    assert [forge.may_write(NAME, user) for user in users] == [True, True, False, False]


def test_the_log_of_a_failed_actions_job_is_found_by_its_status(gitea, forge):
    """The test plays the runner, over the protocol that runners speak. No job is run."""
    headers = {"Content-Type": "application/json"}

    def runner(method, **body):
        address = f"/api/actions/runner.v1.RunnerService/{method}"
        return (
            gitea.server.direct.post(address, content=json.dumps(body), headers=headers)
            .raise_for_status()
            .json()
        )

    gitea.api("PATCH", REPO, has_actions=True)
    token = gitea.api("POST", f"{REPO}/actions/runners/registration-token")["token"]
    own = runner("Register", name="runner", token=token, labels=["any"])["runner"]
    headers |= {"x-runner-uuid": own["uuid"], "x-runner-token": own["token"]}
    head = gitea.commit("work", {".gitea/workflows/ci.yml": WORKFLOW})
    gitea.open("work")
    job = until(lambda: runner("FetchTask").get("task"))["id"]
    assert [check.state for check in until(lambda: forge.ci_results(NAME, head).checks)] == ["running"]

    rows = [
        {"time": "2026-01-01T00:00:00Z", "content": line} for line in ("\x1b[31mFAILED test_add", "Exit 1")
    ]
    runner("UpdateLog", taskId=job, index=0, rows=rows, noMore=True)
    runner("UpdateTask", state={"id": job, "result": "RESULT_FAILURE", "stoppedAt": "2026-01-01T00:00:01Z"})
    (check,) = until(lambda: [one for one in forge.ci_results(NAME, head).checks if one.state == "failed"])
    assert forge.ci_log(NAME, check).splitlines() == ["FAILED test_add", "Exit 1"]
