import pytest

from codabot.config.files import SettingsError, load
from codabot.config.settings import RepoSettings, UserSettings


@pytest.fixture
def read(tmp_path):
    def read(section, text):
        (tmp_path / "config.yaml").write_text(text)
        return load(tmp_path / "config.yaml", section)

    return read


def test_settings_as_people_type_them(read):
    text = "\ufefftracker:\r\n  kind: Jira\r\n  project: eng\r\n  "
    text += "statuses: {completed: In Review, executing: []}\r\n"
    tracker = read(RepoSettings, text + '  jql: summary ~ "a) order by" ORDER BY rank').tracker
    assert (tracker.kind, tracker.project, tracker.jql) == ("jira", "ENG", 'summary ~ "a) order by"')
    assert (tracker.statuses.completed, tracker.statuses.executing) == (["In Review"], [])
    for typed in ("Acme.atlassian.net", "https://acme.atlassian.net/jira/software/projects/ENG/boards/1?x=1"):
        assert (
            read(UserSettings, f"trackers:\n  jira_url: {typed}").trackers.jira_url
            == "https://acme.atlassian.net"
        )


@pytest.mark.parametrize(
    ("section", "text", "message"),
    [
        (RepoSettings, "tracker: {kind: jira, project: ENG, jira_url: https://a.invalid}", "unknown key"),
        (RepoSettings, "trackers: {linear_api_url: https://a.invalid}", "unknown key"),
        (RepoSettings, "tracker: {kind: jira, project: My Team}", "the key, not the name"),
        (RepoSettings, "tracker: {kind: jira, project: ENG, jql: 'a = b) OR (c = d'}", "not closed"),
        (RepoSettings, "tracker: {kind: linear, project: ENG, jql: a = b}", "is for Jira"),
        (UserSettings, "trackers: {jira_url: http://jira.invalid}", "https"),
        (UserSettings, "trackers: {jira_url: https://me:secret@jira.invalid}", "password out"),
    ],
)
def test_refused_settings(read, section, text, message):
    with pytest.raises(SettingsError, match=message):
        read(section, text)
