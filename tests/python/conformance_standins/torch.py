"""As much of PyTorch as the process of the subject `triton` uses, on a machine without a GPU."""

import types

import numpy as np


class Tensor(np.ndarray):
    def cuda(self):
        return self.copy()

    def cpu(self):
        return self

    def numpy(self):
        return np.asarray(self)


def from_numpy(array):
    return array.view(Tensor)


def __getattr__(name):
    if name == "bfloat16" or name.startswith("float8"):
        import ml_dtypes

        return getattr(ml_dtypes, name)
    return getattr(np, name)


cuda = types.SimpleNamespace(synchronize=lambda: None)
