from datetime import timedelta

import pytest

from codabot.alerts.store import AlertStore
from codabot.service import choices, scheduling
from codabot.service.verbs import VERBS
from codabot.service.verbs.verb import Call
from codabot.slack import commands
from codabot.state import queries
from codabot.tasks.basics import Actor, utcnow
from codabot.tasks.errors import CodaError, NotAllowed
from codabot.tasks.records import SlackLocation
from tests.alerts import staging
from tests.alerts.post import BACKUP, ME

WEEK = timedelta(days=7)


def run(service, text, actor=staging.OWNER):
    name, _, rest = text.partition(" ")
    values = commands.parse(VERBS[name], rest)
    del values["repo"]
    return VERBS[name](Call(service, actor, SlackLocation("C0GENERAL")), **values)


def test_quiet_and_focus(service):
    said = run(service, "quiet 10pm – 7:30 on sun-thu america/new_york").text
    assert "22:00 to 07:30 on Mon, Tue, Wed, Thu, Sun, America/New_York time" in said
    assert "Quiet hours are off. Alerts reach you now." in run(service, "quiet off").text
    assert "(focus)" in run(service, "focus 2h").text
    assert round((service.people.get(ME).quiet.at(utcnow()).end - utcnow()) / timedelta(minutes=1)) == 120
    assert service.people.get(BACKUP).quiet.at(utcnow()) is None
    assert "(focus)" in (alerts := run(service, "alerts")).text and f"users/{ME}.yaml" in alerts.markdown
    assert "Alerts reach you now." in run(service, "focus off").text
    assert "22:00 to 07:30" in run(service, "quiet on").text


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("quiet 22:00", "not a start and an end"),
        ("quiet 22:00-25:00", "not a time of day"),
        ("quiet 22:00-08:00 someday", "not a day"),
        ("focus soon", "not a length"),
        ("focus 999999w", "7 days at most"),
        ("digest lately", "not a length"),
        ("schedule sometimes do it", "doesn't start with when"),
        ('schedule "0 25 * * *" do it', "bad hour"),
        ("schedule every monday 9:00", "Say what to plan"),
        ("schedule pause nothing", "Which schedule"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(service, text, said):
    with pytest.raises(CodaError, match=said):
        run(service, text)
    assert not list(service.schedules) and not service.people.preferences(ME).model_fields_set


def test_run_tonight_parks_the_task_until_quiet_hours_begin(service):
    task = staging.planned(service.repo().tasks, "Later")
    with pytest.raises(CodaError, match="no quiet hours"):
        run(service, "approve --tonight later")
    start = (utcnow() + timedelta(hours=3)).replace(second=0, microsecond=0)
    run(service, f"quiet {start:%H:%M}-{start + timedelta(hours=8):%H:%M} UTC")
    assert (
        choices.choose(service, staging.OWNER, task.reference, "tonight", task.state_position).due_at == start
    )


def test_a_schedule_plans_once_however_late_and_never_behind_an_open_task(service):
    tasks, now = service.repo().tasks, utcnow()
    assert (
        "Scheduled `update-the-dependencies`"
        in run(service, 'schedule "0 9 * * 1" update the dependencies').text
    )
    scheduling.run_due(service, now)
    assert queries.open_tasks(tasks) == []

    (schedule,) = service.schedules
    mark = AlertStore(service.store).mark(schedule.key)
    scheduling.run_due(service, now + 3 * WEEK)
    (task,) = queries.open_tasks(tasks)
    assert (task.request, task.requester.user, task.approved_hash) == ("update the dependencies", ME, None)
    scheduling.run_due(service, now + 4 * WEEK)
    assert [row["state"] for row in run(service, "schedule list").rows] == [f"waits for {task.id}"]
    assert len(queries.open_tasks(tasks)) == 1

    run(service, f"cancel {task.id}")
    AlertStore(service.store).set_mark(schedule.key, mark)  # as if the bot had died before it moved the mark
    scheduling.run_due(service, now + 4 * WEEK)
    run(service, "schedule pause update")
    scheduling.run_due(service, now + 5 * WEEK)
    assert queries.open_tasks(tasks) == []
    run(service, "schedule resume update")
    scheduling.run_due(service, now + 6 * WEEK)
    assert len(queries.open_tasks(tasks)) == 1

    with pytest.raises(NotAllowed):
        run(service, "schedule remove update", Actor("slack", BACKUP, "colleague"))
    run(service, "schedule remove update")
    assert run(service, "schedule").rows == []


def test_a_broken_schedules_file_is_not_written_over_and_a_failed_run_is_told(service):
    run(service, "schedule @daily tidy up")
    path = service.schedules.file.path
    path.write_text(good := path.read_text().replace(str(service.repo().root), "/gone"))
    scheduling.run_due(service, utcnow() + WEEK)
    assert "doesn't serve /gone" in AlertStore(service.store).open()[0].text
    path.write_text(broken := good.replace("@daily", "@often"))
    with pytest.raises(CodaError, match=r"schedules\.yaml:4"):
        run(service, "schedule @weekly more")
    assert path.read_text() == broken
