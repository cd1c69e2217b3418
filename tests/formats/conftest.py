import pytest

from pylinear.parallel import threads


@pytest.fixture(autouse=True)
def two_threads():
    with threads(2):
        yield
