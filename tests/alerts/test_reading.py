"""Times, cron lines and settings files, as people type and save them."""

from datetime import time
from itertools import islice
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest

from codabot.alerts import recurrence
from codabot.config import paths
from codabot.config.alerts import Preferences
from codabot.config.files import LiveFile, SettingsError, load
from codabot.config.secrets import read_env_file
from codabot.config.settings import RepoSettings, UserSettings
from codabot.tasks.errors import CodaError
from tests.alerts.post import BACKUP, ME, Post, at

SAVED = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "no final newline": lambda text: text.rstrip().encode(),
    "empty lines": lambda text: ("\n" + text.replace("\n", "\n\n")).encode(),
    "trailing spaces": lambda text: text.replace("\n", "  \n").encode(),
}
PREFERENCES = "quiet_hours:\n  start: 22:00\n  end: 7:30\n  timezone: Europe/Berlin\ndigest: {at: 09:00}\n"


def read(tmp_path, content, section=Preferences):
    (path := tmp_path / "file.yaml").write_bytes(content.encode() if isinstance(content, str) else content)
    return load(path, section)


@pytest.mark.parametrize(
    ("typed", "meant"),
    {
        "22:00": "22:00",
        '"22:00"': "22:00",
        "7:30": "07:30",
        "10pm": "22:00",
        "12 AM": "00:00",
        "10:30 p.m.": "22:30",
        "24:00": "00:00",
        "noon": "12:00",
        "22.15": "22:15",
        "0800": "08:00",
    }.items(),
)
def test_times_mean_what_they_say(tmp_path, typed, meant):
    hours = read(tmp_path, f"quiet_hours:\n  start: {typed}\n  end: 08:00\n").quiet_hours
    assert hours.span == (time.fromisoformat(meant), time(8))


@pytest.mark.parametrize(
    ("typed", "meant"),
    [("[Mon, TUESDAY]", "mon tue"), ("fri-mon", "mon fri sat sun"), ("weekends", "sat sun"), ("[]", "")],
)
def test_days(tmp_path, typed, meant):
    assert read(tmp_path, f"digest: {{days: {typed}}}").digest.days == meant.split()


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("quiet_hours:\n  start: 25:00\n  end: 8:00", ":2: `quiet_hours.start`: `25:00` is not a time"),
        ("quiet_hours: {start: 13pm, end: 8}", "not a time of day"),
        ("quiet_hours: {start: 22:00}", "both `start` and `end`"),
        ("quiet_hours: {timezone: Mars/Olympus}", "not a time zone"),
        ("quiet_hours: {timezone: ../../x}", "not a time zone"),
        ("quiet_hours: {behaviour: queue}", "Did you mean `behavior`"),
        ("digest:\n  at:\xa009:00\n  weekly: mon", ":2: this has a non-breaking space"),
        ("digest:\n\xa0\xa0at: 09:00", ":2: this has a non-breaking space"),
        ("digest:\n\tat: 09:00", ":2: this is indented with a tab"),
        ("```yaml\ndigest: off\n```", ":1: this is a Markdown fence"),
        ("digest: {days: [mon, funday]}", "`funday` is not a day"),
        ("alerts: {kinds: {aproval: p2}}", "Did you mean `approval`"),
    ],
)
def test_a_mistake_is_named(tmp_path, text, said):
    with pytest.raises(SettingsError, match=said):
        read(tmp_path, text)


@pytest.mark.parametrize("how", SAVED)
def test_files_read_the_same_however_they_were_saved(tmp_path, how):
    samples = {
        Preferences: PREFERENCES,
        UserSettings: f"slack:\n  owner: {ME}\n{PREFERENCES}",
        RepoSettings: "base_branch: main\nchecks:\n  - echo naïve\n",
    }
    for section, text in samples.items():
        assert read(tmp_path, SAVED[how](text), section) == read(tmp_path, text, section) != section()
    (env := tmp_path / ".env").write_bytes(SAVED[how]('SLACK_BOT_TOKEN=one\nSLACK_APP_TOKEN="two"\n'))
    assert read_env_file(env) == {"SLACK_BOT_TOKEN": "one", "SLACK_APP_TOKEN": "two"}


@pytest.mark.parametrize("first", [Path.unlink, lambda path: path.write_text("")])
def test_the_moment_in_which_an_editor_has_no_file_changes_nothing(tmp_path, monkeypatch, first):
    (path := tmp_path / "file.yaml").write_text(PREFERENCES)
    before = (file := LiveFile(path, Preferences)).get()
    first(path)
    monkeypatch.setattr("codabot.config.files.time.sleep", lambda _: path.write_text(PREFERENCES))
    assert file.get() == before


def test_what_is_set_overlays_the_owners_file_key_by_key_and_is_nobody_elses():
    people = Post(quiet_hours={"start": "22:00", "end": "08:00", "timezone": "berlin"}).people
    before = paths.user_settings_file().read_bytes()
    people.change(ME, {"quiet_hours": {"start": "23:00", "end": "06:00"}})
    hours = people.preferences(ME).quiet_hours
    assert (hours.span, hours.timezone) == ((time(23), time(6)), "Europe/Berlin")
    people.change(ME, {"quiet_hours": None})
    assert people.preferences(ME).quiet_hours.span == (time(22), time(8))
    assert people.preferences(BACKUP).quiet_hours.span is None
    assert paths.user_settings_file().read_bytes() == before
    with pytest.raises(CodaError, match=r"Nothing was changed.*not a time zone"):
        people.change(ME, {"quiet_hours": {"timezone": "nowhere"}})


def test_a_hand_written_file_is_never_rewritten_and_a_broken_edit_keeps_the_last_good_values():
    people = Post().people
    people.change(BACKUP, {"digest": {"at": "10:00"}})
    path = paths.config_dir() / "users" / f"{BACKUP}.yaml"
    path.write_text(written := path.read_text() + "# I get up late\n")
    people.change(BACKUP, {"quiet_hours": {"start": "23:00", "end": "09:30"}})
    assert path.read_text() == written
    assert (good := people.preferences(BACKUP)).quiet_hours.span == (time(23), time(9, 30))
    path.write_text("digest: {at: soon}\n")
    assert people.preferences(BACKUP) == good
    assert good.digest.at == time(10)


@pytest.mark.parametrize(
    ("text", "runs"),
    [
        ('"0 9 * * 1" go', "Mon 04 09:00, Mon 11 09:00"),
        ("“0 9 * * 7” go", "Sun 03 09:00, Sun 10 09:00"),
        ("0 9 * * 0 go", "Sun 03 09:00, Sun 10 09:00"),
        ("30 6 * * sat-sun go", "Sat 02 06:30, Sun 03 06:30"),
        ("0 9 5 * fri go", "Tue 05 09:00, Fri 08 09:00"),
        ("@daily go", "Sat 02 00:00, Sun 03 00:00"),
        ("every monday 09:00 go", "Mon 04 09:00, Mon 11 09:00"),
        ("Every weekday at 5 pm go", "Fri 01 17:00, Mon 04 17:00"),
        ("'every tue and thu 7:30' go", "Tue 05 07:30, Thu 07 07:30"),
    ],
)
def test_cron_means_what_crontab_means(text, runs):
    when, rest = recurrence.split(text)
    times = recurrence.after(recurrence.cron_of(when), ZoneInfo("UTC"), at("2027-01-01 12:00"))
    assert (", ".join(f"{moment:%a %d %H:%M}" for moment in islice(times, 2)), rest) == (runs, "go")


@pytest.mark.parametrize(
    "when", ["0 9 * *", "* * * * * *", "61 9 * * 1", "0 0 30 2 *", "every blue 9", "@reboot"]
)
def test_what_is_no_recurrence_is_refused(when):
    with pytest.raises(ValueError, match="`"):
        recurrence.cron_of(when)


def test_the_next_time_moves_forward_from_inside_a_repeated_hour():
    second_0115 = at("2027-11-07 06:15")
    assert next(recurrence.after("30 1 * * *", ZoneInfo("America/New_York"), second_0115)) == at(
        "2027-11-08 06:30"
    )
