"""Lesson 8: a new op. Say what it means in NumPy, use it in a kernel, and check its GPU body against that meaning."""

import numpy as np

import tilery
import tilery.language as tl
from tilery.conformance import VerificationError


# A GPU cannot run NumPy, so it runs the op's body: a jit function with the same parameters.
@tilery.jit
def softplus_body(x):
    return tl.where(x > 0, x, 0.0) + tl.log(1 + tl.exp(-tl.abs(x)))


# The op is its result type and its reference, which gets each tile as a NumPy array. The body may be left out at first.
# `ulps` and `atol` say how far from the reference the body may be.
@tilery.op(tl.float32, body=softplus_body, ulps=4, atol=2e-7)
def softplus(x):
    return np.logaddexp(0, x.astype(np.float64))


@tilery.jit
def activate(x_ptr, out_ptr, n, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(x_ptr + offsets, mask=offsets < n)
    tl.store(out_ptr + offsets, softplus(x), mask=offsets < n)


# The interpreter runs the reference.
x = np.linspace(-20, 20, 1000, dtype=np.float32)
out = np.empty_like(x)
activate[(tilery.cdiv(x.size, 256),)](x, out, x.size, BLOCK=256)
np.testing.assert_allclose(out, np.log1p(np.exp(x)), rtol=1e-6)

# One call runs the body and holds it to the reference. A dtype in place of an array stands for awkward values of it:
# zeros, infinities, NaN, the largest and the least. "sim:sm_90" would run it on a simulated H100, "cuda" on your GPU.
print(softplus.check("interp", tl.float32))


# The textbook formula looks just as good on everyday values,
@tilery.jit
def textbook_body(x):
    return tl.log(1 + tl.exp(x))


@tilery.op(tl.float32, body=textbook_body, ulps=4, atol=2e-7)
def textbook(x):
    return softplus(x)  # outside a kernel, an op is its reference


textbook.check("interp", x)

# but exp overflows long before softplus does.
try:
    textbook.check("interp", tl.float32)
except VerificationError as error:
    print(error)
else:
    raise AssertionError("the check should have failed")
