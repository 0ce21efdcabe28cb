"""The real ledger, people and courier on a clock that the test moves, with a list in place of Slack."""

from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import yaml

from codabot.alerts.delivery import AlertSender
from codabot.alerts.people import People
from codabot.alerts.policy import Alert
from codabot.alerts.store import AlertStore
from codabot.config import paths
from codabot.config.files import LiveFile
from codabot.config.settings import UserSettings
from codabot.state.disk import write_whole
from codabot.state.store import open_store

ME, BACKUP = "U0OWNER01", "U0COLLEAGUE"


def at(text, zone="UTC"):
    return datetime.fromisoformat(text).replace(tzinfo=ZoneInfo(zone)).astimezone(UTC)


class Post:
    def __init__(self, **preferences):
        self.sent, self.settled, self.store = [], set(), None
        self.in_unplanned_list = set()
        self.prefer(**preferences)
        self.restart()

    def prefer(self, **preferences):
        settings = {"slack": {"owner": ME, "allowed_users": [BACKUP]}} | preferences
        write_whole(paths.user_settings_file(), yaml.safe_dump(settings).encode())

    def restart(self):
        if self.store:
            self.store.close()
        self.store = open_store()
        self.people = People(LiveFile(paths.user_settings_file(), UserSettings), self.store)
        self.ledger = AlertStore(self.store)
        self.courier = AlertSender(self.ledger, self)

    def alert(self, task, kind, now):
        self.ledger.add(Alert(f"{task}:{kind}", ME, kind, now, task))

    def tick(self, now):
        """What was sent."""
        before = len(self.sent)
        self.courier.tick([self.people.get(person) for person in self.people.ids], now)
        return self.sent[before:]

    def tells(self, now):
        """For each message sent: where to, and of which tasks."""
        return [(sent.to, [alert.task or alert.kind for alert in sent.alerts]) for sent in self.tick(now)]

    def matters(self, alert):
        return alert.task not in self.settled

    def told_anyway(self, alert):
        return False

    def more_are_coming(self, alert):
        return alert.task in self.in_unplanned_list

    def send(self, bulletin):
        self.sent.append(bulletin)
