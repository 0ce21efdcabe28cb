import pytest

from tests.forges.fake_github import FakeGitHub
from tests.reviews.gitea_people import OnGitea
from tests.reviews.github_people import OnGitHub
from tests.support.gitea import gitea, gitea_server  # noqa: F401
from tests.support.world import FIXED

TEST = "grep -q 'a + b' calc.py\n"
CHANGE = {"calc.py": FIXED, "tests/test_add.sh": TEST}
LONG = "".join(f"line_{number} = {number}\n" for number in range(1, 61))
RUN_TESTS = "for test in tests/*.sh; do test ! -f $test || sh $test || exit 1; done"
ON_GITHUB = pytest.mark.parametrize("forge", ["GitHub"], indirect=True)
"""For a test of what codabot does with an answer, where the forge makes no difference."""


def branch(world, name, files, start="main", message="Make add() add"):
    """Commit to a branch, and go back to the base."""
    world.git("switch", "-q", *([name] if world.git("branch", "--list", name) else ["-c", name, start]))
    head = world.commit(files, message)
    world.git("switch", "-q", "main")
    return head


@pytest.fixture
def local(local):
    local.repo_settings(checks=[RUN_TESTS])
    return local


@pytest.fixture(params=["GitHub", pytest.param("Gitea", marks=pytest.mark.thorough)])
def forge(request, local):
    """`local.repo` is acme/calc there. codabot is `maintainer`, beside `writer` and `reader`."""
    local.commit({"long.py": LONG})
    if request.param == "GitHub":
        return OnGitHub(FakeGitHub(local))
    return OnGitea(request.getfixturevalue("gitea"))
