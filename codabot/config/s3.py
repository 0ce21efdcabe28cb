"""The user's S3 bucket, shared by the transcript archive and the workers."""

from codabot.config.values import Section


class S3Settings(Section):
    bucket: str
    """The bucket's name."""
