"""AMD's device math library, under libdevice's names."""

from .. import _extern, _symbols

_extern.define(globals(), _symbols.AMD)
