"""NVIDIA's libdevice."""

from .. import _extern, _symbols

_extern.define(globals(), _symbols.NVIDIA)
