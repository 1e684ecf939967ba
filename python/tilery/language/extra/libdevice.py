"""The math library of whichever GPU a kernel is compiled for. The CPU has all of it."""

from . import _extern, _symbols

_extern.define(globals(), _symbols.NVIDIA, on_hip=_symbols.AMD)
