"""The user's S3 bucket, shared by the transcript archive and the workers."""

import re
from urllib.parse import urlsplit

from pydantic import field_validator

from codabot.config.values import Section


class S3Settings(Section):
    bucket: str
    """The bucket's name. It must exist."""
    endpoint: str | None = None
    """The server's address, for any vendor but AWS: `https://s3.example.com`."""
    region: str | None = None
    """The bucket's region, where the vendor needs one."""
    prefix: str = "coda"
    """The folder in the bucket that codabot writes to."""
    profile: str | None = None
    """An AWS profile to sign in with, instead of `AWS_ACCESS_KEY_ID` and `AWS_SECRET_ACCESS_KEY`."""

    @property
    def address(self) -> str:
        return f"{self.endpoint or 's3:/'}/{self.bucket}/{self.prefix}".rstrip("/")

    @field_validator("bucket")
    @classmethod
    def _name_alone(cls, value: str) -> str:
        if not re.fullmatch(r"[\w.-]{3,255}", value := value.strip().removeprefix("s3://").rstrip("/")):
            raise ValueError("give the bucket's name alone; a folder in it goes in `prefix`")
        return value

    @field_validator("endpoint")
    @classmethod
    def _address(cls, value: str | None) -> str | None:
        if value is None:
            return None
        parts = urlsplit(value := value.strip().rstrip("/"))
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.username:
            raise ValueError("an endpoint looks like https://s3.example.com; keys go in `.env`")
        return value

    @field_validator("prefix")
    @classmethod
    def _no_outer_slashes(cls, value: str) -> str:
        return value.strip().strip("/")
