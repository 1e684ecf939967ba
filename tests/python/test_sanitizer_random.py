"""Random kernels, against oracles that share nothing with the sanitizer. TILERY_TEST_SEEDS sets how many."""

import itertools
import os
import random

import numpy as np
from sanitizing import findings_of, flags, source_of, zeros
from snippets import define

import tilery
import tilery.language as tl
from tilery.runtime.errors import SanitizerError

SEEDS = int(os.environ.get("TILERY_TEST_SEEDS", 60))

# Each passes a NaN on exactly where it passes an undefined lane on.
STEPS = [
    "{a} + {b}",
    "{a} * {b}",
    "tl.where({mask}, {a}, {b})",
    "tl.where({mask}, {a}, 1.0)",
    "tl.trans({a})",
    "tl.flip({a}, {axis})",
    "tl.cumsum({a}, {axis})",
    "tl.cumsum({a}, {axis}, reverse=True)",
    "tl.sum({a}, {axis}, keep_dims=True) + {b}",
    "tl.dot({a}, {b})",
    "{a}.reshape(4, 8, 8).permute(2, 0, 1).reshape(16, 16)",
    "tl.split(tl.join({a}, {b}).reshape(2, 16, 16).permute(1, 2, 0))[{axis}]",
    "tl.gather({a}, (r * 3 + c) % 13, {axis})",
    "tl.load(x + at, {mask}, {a})",
]


def random_mask(rng):
    return rng.choice(["r < {}", "c < {}", "r + c > {}", "at % 16 != {}", "at != {}"]).format(rng.randrange(2, 16))


def random_body(rng):
    lines = ["r, c = tl.arange(0, 16)[:, None], tl.arange(0, 16)[None, :]", "at = r * 16 + c"]
    lines += [f"v{i} = tl.load(x + at, {random_mask(rng)}, OTHER)" for i in range(2)]
    count = rng.randrange(3, 6)
    for i in range(2, count):
        names = {"a": f"v{i - 1}", "b": f"v{rng.randrange(i)}", "axis": rng.randrange(2), "mask": random_mask(rng)}
        lines.append(f"v{i} = {rng.choice(STEPS).format(**names)}")
    return "\n".join([*lines, f"tl.store(out + at, v{count - 1}, at == chosen)"])


def test_a_stored_lane_is_undefined_exactly_if_a_nan_for_other_would_reach_it():
    x, verdicts = np.full(256, 0.01, np.float32), set()
    for seed in range(SEEDS):
        rng = random.Random(seed)
        body, out = random_body(rng), zeros(256)
        poisoned = body.replace("OTHER", "float('nan')").replace(", at == chosen", "")
        assert findings_of(poisoned, x=x, out=out) == []
        source = source_of(body.replace(", OTHER", ""), ["x", "out", "chosen: tl.int32"])
        kernel = define(source.replace("jit", "jit(do_not_specialize=['chosen'])"))["kernel"]
        for chosen in rng.sample(range(256), 6):
            verdicts.add(is_found := is_reported(kernel, 1, x, zeros(256), chosen))
            assert is_found == np.isnan(out[chosen]), (body, chosen)
    assert verdicts == {False, True}


def is_reported(kernel, programs, *arguments):
    try:
        with tilery.settings(sanitize=True):
            kernel[(programs,)](*arguments)
    except SanitizerError:
        return True
    return False


LOAD, STORE, RELAXED, ACQUIRE, RELEASE, BOTH = range(6)
PROGRAMS, LENGTH = 3, 4


@tilery.jit
def follow(script, data, counters, seen, LENGTH: tl.constexpr):
    for step in range(tl.program_id(0) * LENGTH, (tl.program_id(0) + 1) * LENGTH):
        action, place = tl.load(script + 2 * step), tl.load(script + 2 * step + 1)
        value = 0
        if action == 0:
            value = tl.load(data + place)
        elif action == 1:
            tl.store(data + place, step + 1)
        elif action == 2:
            value = tl.atomic_add(counters + place, 1, sem="relaxed")
        elif action == 3:
            value = tl.atomic_add(counters + place, 1, sem="acquire")
        elif action == 4:
            value = tl.atomic_add(counters + place, 1, sem="release")
        else:
            value = tl.atomic_add(counters + place, 1)
        tl.store(seen + step, value)


def has_race(script):
    """By the closure of program order and of each release before an acquire at its place."""
    before = [set() for _ in script]
    pairs = sorted(itertools.combinations(range(len(script)), 2), key=lambda pair: pair[1])
    for i, j in pairs:
        (first, here), (second, there) = script[i], script[j]
        if i // LENGTH == j // LENGTH or (here == there and first in (RELEASE, BOTH) and second in (ACQUIRE, BOTH)):
            before[j] |= before[i] | {i}
    conflicts = ({LOAD, STORE}, {STORE})
    return any(
        i not in before[j] and script[i][1] == script[j][1] and {script[i][0], script[j][0]} in conflicts
        for i, j in pairs
    )


def test_a_race_is_reported_exactly_if_no_chain_of_atomics_orders_it():
    verdicts = set()
    for seed in range(10 * SEEDS):
        rng = random.Random(seed)
        script = [(rng.choices(range(6), [2, 1, 1, 1, 1, 3])[0], rng.randrange(2)) for _ in range(PROGRAMS * LENGTH)]
        arrays = np.array(script, np.int32), flags(2), flags(2), flags(len(script))
        verdicts.add(is_found := is_reported(follow, PROGRAMS, *arrays, LENGTH))
        readers = [{i // LENGTH for i, step in enumerate(script) if step == (LOAD, place)} for place in range(2)]
        may_be_forgotten = max(map(len, readers)) > 2  # two readers of an element are remembered
        assert is_found == has_race(script) or (may_be_forgotten and not is_found), script
    assert verdicts == {False, True}
