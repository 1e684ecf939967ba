"""Holds the driver in use."""

from __future__ import annotations

from typing import Any

from .. import knobs


class DriverConfig:
    def __init__(self) -> None:
        self._default: Any = None
        self._active: Any = None

    @property
    def default(self) -> Any:
        if self._default is None:
            from ..backends import backends

            self._default = next(backend.driver for backend in backends.values() if backend.driver.is_active())()
        return self._default

    @property
    def active(self) -> Any:
        return self.default if self._active is None else self._active

    def set_active(self, driver: Any) -> None:
        self._active = driver
        knobs._changed()

    def reset_active(self) -> None:
        self.set_active(None)


driver = DriverConfig()
