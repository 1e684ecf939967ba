"""The interpreter, as a back end."""
