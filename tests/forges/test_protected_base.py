"""From slash commands to merged on a real Gitea, with the real bot and both real CLIs."""

import pytest

from codabot.demo.model_server import WriteFile
from tests.support import answers
from tests.support.waiting import until
from tests.support.world import CHECK

pytestmark = [pytest.mark.thorough, pytest.mark.timeout(900)]


def test_three_tasks_two_of_them_stacked_land_through_a_requested_change_and_a_killed_bot(world, gitea):
    slack, plays = world.slack, world.plays
    gitea.protect(["ci"], approvals=1, up_to_date=True)
    world.repo_settings(checks=[CHECK], pull_request=True)
    world.settings(gitea={"poll": "1s"})
    world.start()

    def finish(name, *options):
        index = len(world.tasks())
        plays["plan"] = [answers.plan(title=f"Add {name}", files=[{"path": f"{name}.py", "change": "new"}])]
        plays["work"] = [WriteFile(f"{name}.py", "first\n"), answers.work(commit_message=f"Add {name}")]
        world.ask_in_slack(" ".join([*options, f"add {name}"]))
        task = world.tasks()[index]
        assert slack.slash(f"approve {task.id}").acked
        world.card(f"Pull request #{index + 1}", index)
        return world.tasks()[index]

    parser = finish("parser")
    printer = finish("printer", "--quick", "--after", parser.id)
    finish("logger", "--quick")
    assert [gitea.pull(n)["base"]["ref"] for n in (1, 2, 3)] == ["main", parser.branch, "main"]
    assert all(part in gitea.pull(1)["body"] for part in ("**Verdict: verified.**", "**Proof:**"))

    passed = set()

    def run_ci():
        """Pass each open pull request's last commit, once. Returns whether all have been merged."""
        pulls = [gitea.pull(number) for number in (1, 2, 3)]
        for pull in pulls:
            if pull["state"] == "open" and (head := pull["head"]["sha"]) not in passed:
                gitea.api("POST", f"repos/acme/calc/statuses/{head}", context="ci", state="success")
                passed.add(head)
        return all(pull["merged"] for pull in pulls)

    assert slack.slash("land --all").acked
    world.card("It waits for the check `ci` to start, and for an approving review.", 0)
    world.card(f"It lands after {parser.id}.", 1)
    run_ci()
    assert "passed" in world.card("It waits for an approving review.", 2).content.partition("CI")[2]

    gitea.review("writer", "CHANGES_REQUESTED", "Nearly", number=1)
    plays["work"] = [WriteFile("parser.py", "second\n"), answers.work(commit_message="Mend the parser")]
    slack.click(world.card("writer asked for changes.", 0), "Fix")
    assert "writer asked for changes." in world.thread("owner asked for a fix", 0).content
    until(lambda: gitea.git("show", f"{parser.branch}:parser.py") == "second", lambda: world.output)
    world.card("the approval of writer", 0)
    assert "Nearly" in world.turns("work")[-1].prompt
    assert "See to this on the pull request: writer asked" in world.turns("review")[-1].prompt
    assert gitea.git("rev-list", "--count", "main") == "1"

    def kill_at_the_first_merge(request):
        if request.path.endswith("/merge") and world.bot.poll() is None:
            world.kill()

    gitea.fault = kill_at_the_first_merge
    for number in (1, 2, 3):
        gitea.review("writer", "APPROVED", number=number)
    until(lambda: run_ci() or world.bot.poll() is not None, lambda: world.output)
    until(lambda: any(request.path.endswith("/merge") for request, _ in gitea.calls))
    gitea.fault = lambda request: None
    assert not any(task.delivery.merged for task in world.tasks())

    world.start()
    until(run_ci, lambda: f"{[task.delivery for task in world.tasks()]}\n{world.output}", timeout=400)
    for index in range(3):
        world.card("Landed", index)
        assert len(world.entries("task_landed", index)) == 1
    assert [row["landing"] for row in world.json("status")] == ["landed"] * 3

    landed = gitea.git("log", "--format=%s", "main").splitlines()
    assert sorted(landed[:3]) == ["Add logger (#3)", "Add parser (#1)", "Add printer (#2)"]
    assert (len(landed), gitea.git("show", "main:parser.py")) == (4, "second")
    assert landed.index("Add printer (#2)") < landed.index("Add parser (#1)")
    for index, task in enumerate(world.tasks()):
        pull, checked = gitea.pull(index + 1), task.review.verification.commit
        trees = gitea.git("rev-parse", f"{pull['merge_commit_sha']}^{{tree}}", f"{checked}^{{tree}}").split()
        assert (pull["base"]["ref"], trees[0], checked in passed) == ("main", trees[1], True)
    assert printer.branch in gitea.pull(2)["head"]["label"]
    assert "number" not in gitea.api("GET", "repos/acme/calc/pulls/4", ok=False)
    assert gitea.tokens["maintainer"] not in str([turn.body for turn in world.model.turns])
