from codabot.config.settings import RepoSettings, UserSettings
from codabot.doctor import checkups, diagnosis
from tests.trackers.fake_jira import FakeJira
from tests.trackers.stand_in import only


def examine(site, monkeypatch, secrets=None, **tracker):
    own = {name: applies for name, applies in checkups.CHECKUPS.items() if "trackers" in name}
    monkeypatch.setattr(checkups, "CHECKUPS", own)
    settings = RepoSettings(tracker={"kind": site.kind, "project": "ENG", **tracker})
    context = diagnosis.DoctorContext(
        UserSettings(trackers=site.hosts), secrets or site.secrets, None, settings
    )
    found = list(checkups.examine(context))
    assert site.writes == []
    assert all(diagnosis.fix for diagnosis in found if diagnosis.status != "ok")
    return {status: " ".join(d.detail for d in found if d.status == status) for status in ("ok", "failed")}


def test_a_healthy_tracker(site, monkeypatch):
    site.open("Slow login", labels=["coda"])
    found = examine(site, monkeypatch, label="coda", statuses={"completed": "in review"})
    assert not found["failed"]
    for part in ("Key Owner", "executing → In Progress, completed → In Review, merged → Done", "match: 1."):
        assert part in found["ok"]


def test_credentials_project_and_status_map_are_checked(site, monkeypatch):
    assert "does not accept" in examine(site, monkeypatch, dict.fromkeys(site.secrets, "expired"))["failed"]
    assert "NOPE" in examine(site, monkeypatch, project="NOPE")["failed"]
    failed = examine(site, monkeypatch, statuses={"review": "Triage"}, cancel_on="Parked")["failed"]
    assert "statuses.review` names Triage" in failed and "Parked" in failed


@only(FakeJira)
def test_bad_jql_is_found(site, monkeypatch):
    assert "'colour' does not exist" in examine(site, monkeypatch, jql="colour = red")["failed"]
