import pytest

from tests.flight.conftest import fire_model, private_state, start  # noqa: F401


@pytest.fixture
def run(edgefire, fire_model):  # noqa: F811
    return lambda *words, **options: edgefire("run", "--model", fire_model, *words, **options)
