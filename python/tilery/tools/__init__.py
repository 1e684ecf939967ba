"""Helpers for the host side of kernels: descriptors, MX formats, and ahead-of-time builds."""
