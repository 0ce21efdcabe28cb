"""The user's S3 bucket, at any vendor. This is the one place that makes a boto3 client."""

import base64
import hashlib
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from codabot.config import paths, secrets
from codabot.config.s3 import S3Settings
from codabot.tasks.errors import CodaError, NotFound

if TYPE_CHECKING:
    from mypy_boto3_s3 import S3Client

log = logging.getLogger(__name__)
ATTEMPTS = 3
_KEYS = "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"


class BucketError(CodaError):
    """The bucket can't be used at the moment."""


class BadChecksum(CodaError):
    """An object isn't what was uploaded."""


def client(settings: S3Settings) -> "S3Client":
    """Signs in with the profile, or the keys in the environment or `.env`, or as boto3 does by default."""
    try:
        import boto3
        from botocore.config import Config
    except ImportError:
        raise BucketError("S3 needs boto3.", "Install codabot with its `s3` extra: `codabot[s3]`.") from None
    found = {} if settings.profile else secrets.load()
    session = boto3.Session(
        aws_access_key_id=found.get("AWS_ACCESS_KEY_ID"),
        aws_secret_access_key=found.get("AWS_SECRET_ACCESS_KEY"),
        aws_session_token=found.get("AWS_SESSION_TOKEN"),
        profile_name=settings.profile,
        region_name=settings.region,
    )
    config = Config(
        connect_timeout=5,
        read_timeout=60,
        retries={"mode": "standard", "total_max_attempts": ATTEMPTS},
        # Only AWS understands all of boto3's own checksums. Every vendor checks Content-MD5.
        request_checksum_calculation="when_required",
        response_checksum_validation="when_required",
        s3={"addressing_style": "path" if settings.endpoint else "auto"},
    )
    return session.client("s3", endpoint_url=settings.endpoint, config=config)


class Bucket:
    """Whole, checksummed objects in one folder under the user's prefix. Threads may share it."""

    def __init__(self, settings: S3Settings, folder: str) -> None:
        self._name = settings.bucket
        self._prefix = f"{settings.prefix}/{folder}/".lstrip("/")
        self.address = f"{settings.address}/{folder}/"
        with self._explained():
            self._client = client(settings)

    def put(self, name: str, data: bytes) -> None:
        """Upload an object. The server checks its MD5, and `get` checks its SHA-256."""
        with self._explained():
            self._client.put_object(
                Bucket=self._name,
                Key=self._prefix + name,
                Body=data,
                ContentMD5=base64.b64encode(hashlib.md5(data, usedforsecurity=False).digest()).decode(),
                Metadata={"sha256": hashlib.sha256(data).hexdigest()},
            )

    def get(self, name: str) -> bytes:
        with self._explained():
            answer = self._client.get_object(Bucket=self._name, Key=self._prefix + name)
            data = answer["Body"].read()
        expected = {key.lower(): value for key, value in answer["Metadata"].items()}.get("sha256")
        if expected not in (None, hashlib.sha256(data).hexdigest()):
            raise BadChecksum(
                f"{self.address}{name} doesn't match its checksum.", "Delete it there, and upload it again."
            )
        return data

    def names(self, under: str = "") -> Iterator[str]:
        pages = self._client.get_paginator("list_objects_v2")
        with self._explained():
            for page in pages.paginate(Bucket=self._name, Prefix=self._prefix + under):
                yield from (item["Key"].removeprefix(self._prefix) for item in page.get("Contents", []))

    def erase(self, under: str) -> None:
        """Delete the objects whose names start so, with any earlier versions that the bucket keeps."""
        from botocore.exceptions import ClientError

        with self._explained():
            pages = self._client.get_paginator("list_object_versions")
            try:
                versions = [
                    (version["Key"], version["VersionId"])
                    for page in pages.paginate(Bucket=self._name, Prefix=self._prefix + under)
                    for version in page.get("Versions", [])
                ]
            except ClientError as error:
                if error.response["Error"]["Code"] not in ("NotImplemented", "AccessDenied"):
                    raise
                log.warning("%s won't list old versions; if it keeps any, they stay", self.address)
                versions = []
            for key, version in versions:
                self._client.delete_object(Bucket=self._name, Key=key, VersionId=version)
            for name in list(self.names(under)):
                self._client.delete_object(Bucket=self._name, Key=self._prefix + name)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if not type(error).__module__.startswith("botocore"):
                raise
            raise self._explain(error) from error

    def _explain(self, error: Exception) -> CodaError:
        from botocore import exceptions

        keys = f"{_KEYS} in {paths.env_file()}"
        if isinstance(error, exceptions.NoCredentialsError | exceptions.PartialCredentialsError):
            return BucketError("There are no keys for S3.", f"Set {keys}, or `s3.profile`.")
        if not isinstance(error, exceptions.ClientError):
            return BucketError(f"{self.address} can't be reached: {error}.", "Check the network and `s3:`.")
        code = error.response.get("Error", {}).get("Code")
        if code == "NoSuchKey":
            return NotFound(f"{self.address} has no such object.", "Check `s3.prefix`.")
        if code == "NoSuchBucket":
            return BucketError(f"There is no bucket `{self._name}`.", "Create it, or correct `s3.bucket`.")
        return BucketError(f"{self.address} refused: {error}.", f"Check `s3:`, and {keys}.")
