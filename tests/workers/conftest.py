import pytest

from tests.support.s3 import s3, s3_server  # noqa: F401
from tests.support.temporal import Fleet, Temporal


@pytest.fixture(scope="session")
def temporal(tmp_path_factory):
    with Temporal(tmp_path_factory.mktemp("temporal")) as server:
        yield server


@pytest.fixture
def fleet(temporal, world):
    return Fleet(world, temporal)
