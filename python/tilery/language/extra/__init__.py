"""What lies outside the portable language: the math library, and each GPU vendor's own operations."""

from . import cuda, hip, libdevice

__all__ = ["cuda", "hip", "libdevice"]
