"""Settings for the transcript archive, in the user's file."""

from codabot.config.values import Section


class TranscriptSettings(Section):
    pass
