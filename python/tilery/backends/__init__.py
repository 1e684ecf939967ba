"""The back ends, by name. A new one adds its compiler and its driver here."""

from typing import NamedTuple

from .amd.compiler import HIPBackend
from .amd.driver import HIPDriver
from .compiler import BaseBackend
from .cpu.compiler import CPUBackend
from .cpu.driver import CPUDriver
from .driver import DriverBase
from .nvidia.compiler import CUDABackend
from .nvidia.driver import CudaDriver


class Backend(NamedTuple):
    compiler: type[BaseBackend]
    driver: type[DriverBase]


backends = {
    "cpu": Backend(CPUBackend, CPUDriver),
    "nvidia": Backend(CUDABackend, CudaDriver),
    "amd": Backend(HIPBackend, HIPDriver),
}
