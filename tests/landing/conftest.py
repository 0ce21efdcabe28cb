import pytest

from tests.support.lander import Lander


@pytest.fixture
def lander(tmp_path):
    with Lander(tmp_path) as lander:
        yield lander
