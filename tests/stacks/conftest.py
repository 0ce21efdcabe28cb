import pytest

from tests.support.stacker import Stacker


@pytest.fixture
def stacker(tmp_path):
    with Stacker(tmp_path) as stacker:
        yield stacker
