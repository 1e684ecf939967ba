"""Helpers for the host side of kernels: descriptors and MX formats."""
