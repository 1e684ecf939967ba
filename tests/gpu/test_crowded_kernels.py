"""Fuzzed kernels are a few programs each. A race inside one may show only when others delay its accesses."""

import re

import numpy as np
import pytest

import tilery
from tilery import _core, _settings
from tilery.conformance._results import Generated
from tilery.conformance._trial import describe_subject, load

pytestmark = pytest.mark.nvidia

COPIES = 1500
# Copies of any other kernel, along the third axis, all store the same values.
MEETS_ITS_COPIES = re.compile(r"atomic|debug_barrier|program_id\(2\)|num_programs\(2\)")


def bits_after(case, copies):
    arguments = case.make_arguments()
    with _settings.override(offload=True):
        case.kernel[(*case.grid[:2], copies)](*arguments, **case.options)
    arrays = (value.base if hasattr(value, "block_shape") else value for value in arguments)
    return np.concatenate([array.base.view(np.uint8) for array in arrays if hasattr(array, "base")])


@pytest.mark.parametrize("seed", range(8))
def test_copies_of_a_program_give_what_one_gives(seed):
    target, tried = describe_subject("cuda")[0], 0
    for number in range(150):
        generated = Generated(*_core.fuzz_case(target, seed, number))
        if "tl.dot" not in generated.source or MEETS_ITS_COPIES.search(generated.source):
            continue
        case = load(generated)
        try:
            alone = bits_after(case, 1)
        except tilery.runtime.errors.OutOfResources:
            continue
        tried += 1
        for _ in range(3):
            assert np.array_equal(bits_after(case, COPIES), alone), generated.name
    assert tried > 10
