"""Settings for Jira and Linear. Addresses are the user's; a repo only says what to sync."""

from codabot.config.values import Section


class TrackerHosts(Section):
    pass


class TrackerSettings(Section):
    pass
