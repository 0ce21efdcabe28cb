import pytest

from codabot.config.trackers import TrackerHosts, TrackerSettings
from codabot.trackers.connect import connect
from tests.trackers.fake_jira import FakeJira
from tests.trackers.fake_linear import FakeLinear
from tests.trackers.synced_repo import SyncedRepo


@pytest.fixture(params=[FakeJira, FakeLinear], ids=["jira", "linear"])
def site(request):
    site = request.param()
    yield site
    site.close()
    assert not site.violations


@pytest.fixture
def client(site):
    """Makes a real client of the stand-in."""
    made = []

    def make(secrets=None, hosts=None, **settings):
        settings = TrackerSettings(**{"kind": site.kind, "project": "ENG", **settings})
        made.append(connect(TrackerHosts(**hosts or site.hosts), settings, secrets or site.secrets))
        return made[-1]

    yield make
    for tracker in made:
        tracker.close()


@pytest.fixture
def synced(site, client, tmp_path):
    synced = SyncedRepo(tmp_path, site, client())
    yield synced
    synced.database.close()
