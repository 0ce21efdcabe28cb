import pytest

from tests.support.knowledge import Base


@pytest.fixture
def base(tmp_path):
    base = Base(tmp_path)
    yield base
    base.index.database.close()
