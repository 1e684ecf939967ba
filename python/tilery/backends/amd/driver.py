"""What `runtime.driver.active` answers on a machine with an AMD GPU."""

from .._gpu_driver import GPUDriver, GPUUtils
from ._hip import hip


class HIPDriver(GPUDriver):
    _platform = hip

    def __init__(self) -> None:
        self.utils = GPUUtils(hip)
