from tests.gpu.conftest import driver, model  # noqa: F401
