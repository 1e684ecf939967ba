"""Operations particular to NVIDIA GPUs. The interpreter runs them all."""

from . import libdevice
from ._tensormap import (
    experimental_device_tensormap_create1d,
    experimental_device_tensormap_create2d,
    experimental_tensormap_fenceproxy_acquire,
)
from .gdc import gdc_launch_dependents, gdc_wait
from .utils import convert_custom_float8_sm70, convert_custom_float8_sm80, globaltimer, num_threads, num_warps, smid

__all__ = [
    "convert_custom_float8_sm70",
    "convert_custom_float8_sm80",
    "experimental_device_tensormap_create1d",
    "experimental_device_tensormap_create2d",
    "experimental_tensormap_fenceproxy_acquire",
    "gdc_launch_dependents",
    "gdc_wait",
    "globaltimer",
    "libdevice",
    "num_threads",
    "num_warps",
    "smid",
]
