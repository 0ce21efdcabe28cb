import subprocess

import pytest

from codabot.git.repository import Repository
from codabot.service.service import Service
from tests.alerts.post import Post


@pytest.fixture
def service(tmp_path):
    """A service on a real repo, with no bot and no agents."""
    Post()
    identity = ["-c", "user.name=maintainer", "-c", "user.email=maintainer@example.com"]
    for command in (["init", "-qb", "main"], [*identity, "commit", "-qm", "Start", "--allow-empty"]):
        subprocess.run(["git", *command], cwd=tmp_path, check=True)
    return Service(Repository.around(tmp_path))
