"""Holds the driver in use."""

from __future__ import annotations

from typing import Any

from .. import _settings, knobs
from ..backends import backends
from ..backends._gpu_driver import GPUDriver


class DriverConfig:
    def __init__(self) -> None:
        self._host: Any = None
        self._machine: Any = None
        self._active: Any = None

    @property
    def default(self) -> Any:
        """The GPU's driver, if there is a GPU and the settings name no target; else the host's."""
        self._host = self._host or backends["cpu"].driver()
        if _settings.names_a_target():
            return self._host
        if self._machine is None:
            found = next(backend.driver for backend in backends.values() if backend.driver.is_active())
            self._machine = self._host if found is type(self._host) else found()
        return self._machine

    def _is_on_gpu(self) -> bool:
        return isinstance(self.active, GPUDriver)

    def _host_target(self) -> Any:
        """What host arrays are interpreted as. It asks no GPU's driver, so that CUDA is left uninitialised."""
        return (
            _settings.read("target") if self._active is None or self._is_on_gpu() else self._active.get_current_target()
        )

    @property
    def active(self) -> Any:
        return self.default if self._active is None else self._active

    def set_active(self, driver: Any) -> None:
        self._active = driver
        knobs._changed()

    def reset_active(self) -> None:
        self.set_active(None)


driver = DriverConfig()
