"""Operations particular to AMD GPUs. The interpreter runs them all."""

from . import libdevice
from .utils import memrealtime

__all__ = ["libdevice", "memrealtime"]
