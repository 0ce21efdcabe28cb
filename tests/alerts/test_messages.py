from datetime import timedelta

import pytest

from codabot.alerts.delivery import AlertBatch
from codabot.alerts.policy import Alert
from codabot.alerts.store import AlertStore
from codabot.demo.slack import Message
from codabot.demo.slack.limits import check_message, check_view
from codabot.slack import alert_messages, home, summary
from codabot.tasks import events
from codabot.tasks.basics import CODABOT, Actor, utcnow
from codabot.tasks.issues import Conflict, Issue, Sync
from codabot.tasks.records import SlackLocation
from tests.alerts import staging
from tests.alerts.post import BACKUP, ME


def digest(service, to=ME):
    due = Alert("key", ME, "daily", now := utcnow())
    return alert_messages.write(
        service, AlertBatch("key", ME, to, "daily", [due], now, now - timedelta(days=1))
    )


def drawn(service, written):
    check_message(blocks := summary.message(service, written).blocks)
    return Message(channel="D1", ts="1.0", blocks=blocks)


@pytest.mark.thorough
def test_a_digest_of_200_tasks_fits_and_its_decisions_move_up(service):
    tasks = service.repo().tasks
    waiting = [
        staging.planned(tasks, f"Plan {n} <!channel> & 漢字" * 4, summary="<&> " * 700) for n in range(170)
    ]
    for n in range(10):
        for stage in (staging.finished, staging.blocked, staging.running):
            stage(tasks, f"{stage.__name__} {n}")
    shown = drawn(service, written := digest(service))
    headings = [
        "Waiting for you (180)",
        "Finished (10)",
        "Running (10)",
        "Notes learned (10)",
    ]
    assert (places := [shown.content.index(heading) for heading in headings]) == sorted(places)
    assert written.text == "Daily digest: 180 waiting, 10 finished, 10 running"
    assert (count := shown.buttons.count("Approve")) >= 2
    assert "<!channel>" not in str(shown.blocks)

    tasks.append(waiting[0].id, events.PlanApproved(hash="h"), staging.OWNER)
    after = drawn(service, written).content
    assert "Approved by owner" in after and "Waiting for you (179)" in after
    for task in waiting[1:20]:
        tasks.append(task.id, events.TaskCancelled(), staging.OWNER)
    moved = drawn(service, written)
    assert "Plan 20 " in moved.content
    assert moved.buttons.count("Approve") >= count - 1  # the line "20 decided" may take the room of one
    check_view(home.view(service, ME, utcnow()), "home")


def test_five_decisions_all_have_their_buttons_in_one_message(service):
    service.people.change(ME, {"quiet_hours": {"start": "22:00", "end": "08:00"}})
    for n in range(5):
        staging.planned(service.repo().tasks, f"Add retries to uploader number {n} and its tests")
    staging.finished(service.repo().tasks, "Fix the login page")
    shown = drawn(service, digest(service))
    assert shown.buttons.count("Approve") == shown.buttons.count("Run tonight") == 5
    assert shown.content.count("Retry each failed upload") == 5


def test_a_command_that_is_not_shown_in_full_cannot_be_allowed_from_the_list(service):
    staging.asking(service.repo().tasks, "Short", "npm install left-pad")
    staging.asking(service.repo().tasks, "Long", "echo word; " * 900)
    shown = drawn(service, digest(service))
    assert "npm install left-pad" in shown.content
    assert (shown.buttons.count("Allow once"), shown.buttons.count("Open")) == (1, 1)


def test_a_digest_holds_ones_own_tasks_and_a_channels_all_that_are_not_private(service):
    tasks, colleague = service.repo().tasks, Actor("slack", BACKUP, "colleague")
    staging.planned(tasks, "In the open", colleague, place=SlackLocation("C0GENERAL"))
    staging.planned(tasks, "In private", colleague, place=SlackLocation("D0COLLEAGUE"))
    staging.planned(tasks, "Found in the repo", found=True, status="draft")
    assert digest(service) is None
    shown = drawn(service, digest(service, "C0GENERAL")).content
    assert "In the open" in shown and "Waiting for you (1)" in shown


def test_what_was_suppressed_or_switched_off_stays_out_of_the_digest(service):
    task = staging.finished(service.repo().tasks, "Done at night")
    assert "Lesson of Done at night" in drawn(service, digest(service)).content
    service.people.change(ME, {"alerts": {"kinds": {"note": "off"}}})
    assert "Lesson" not in drawn(service, digest(service)).content
    AlertStore(service.store).add(Alert("k", ME, "finished", utcnow(), task.reference, state="dropped"))
    assert digest(service) is None


def test_a_conflict_with_the_issue_is_a_decision_too(service):
    tasks = service.repo().tasks
    task = staging.running(tasks, "Linked")
    sync, issue = Sync(conflicts={"title": Conflict(5, "a", "b")}), Issue("jira", "1", "ENG-1", "http://x")
    tasks.append(
        task.id, events.IssueConflict(sync=sync, issue=issue, conflict=5, text="Both changed it."), CODABOT
    )
    shown = drawn(service, written := digest(service))
    assert "Both changed it." in shown.content and shown.buttons == ["Keep codabot's", "Keep Jira's"]
    tasks.append(task.id, events.IssueConflictSettled(keep="coda", conflict=5), staging.OWNER)
    assert drawn(service, written).buttons == []
