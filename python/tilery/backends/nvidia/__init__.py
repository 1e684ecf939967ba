"""NVIDIA's GPUs, as a back end."""
