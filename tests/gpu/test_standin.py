"""The stand-in driver must object to what a real GPU would punish, or passing means little."""

from contextlib import ExitStack, closing

import numpy as np
import pytest

from edgefire.backends.cuda.driver import CudaError, Gpu


def test_it_notices_wrong_sizes_order_and_leaks(driver):
    with closing(Gpu()) as gpu, ExitStack() as owner:
        with pytest.raises(CudaError):
            gpu.allocate(owner, 8)  # with no context
        with gpu.current():
            address, pinned = gpu.allocate(owner, 8), gpu.pin(owner, 16)
            with pytest.raises(CudaError):
                gpu.upload(address, pinned.address, 9)
            pinned.bytes[:] = 7
            gpu.upload(address, pinned.address, 8)
            assert 7 not in driver.view(address, 8, np.uint8)
            gpu.synchronize()
            assert (driver.view(address, 8, np.uint8) == 7).all()
        assert len(driver.misuses) == 2
        driver.misuses.clear()
        with pytest.raises(AssertionError, match="leaked"):
            driver.check_clean()
        driver.objects[address].block[-1] = 0
    assert "out of bounds" in driver.misuses.pop()
