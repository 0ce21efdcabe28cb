"""The Slack app's manifest."""

from pathlib import Path

import yaml

from codabot.tasks.basics import Json


def load() -> Json:
    """A wheel has the file beside this one; a checkout has it at the top."""
    packaged = Path(__file__).with_name("manifest.yml")
    path = packaged if packaged.exists() else packaged.parents[2] / packaged.name
    manifest: Json = yaml.safe_load(path.read_bytes())
    return manifest
