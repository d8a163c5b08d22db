from tests.gpu.conftest import any_gpu, driver, model, one_torch_thread  # noqa: F401
