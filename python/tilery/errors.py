"""The root of Tilery's exceptions."""


class TritonError(Exception):
    """The base of every error that is particular to kernels."""
