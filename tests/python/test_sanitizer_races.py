"""Races between programs and between lanes, and deadlock."""

import numpy as np
import pytest
import torch
from sanitizing import check, check_fix, findings_of, flags, ints, zeros

START = "pid = tl.program_id(0)\ni = tl.arange(0, 8)\n"
SEEDS = pytest.mark.parametrize("seed", [0, 1, 2])


def kinds_of(body, grid, seed=0, **arguments):
    return {finding["kind"] for finding in findings_of(START + body, grid, "", {"sanitize_shuffle": seed}, **arguments)}


PLAIN = {
    "overlapping tiles": ("tl.store(out + pid * 7 + i, i)  # BUG: write-write-race", ("7", "8")),
    "one result": ("tl.store(out, pid)  # BUG: write-write-race", ("pid)", "5)")),
    "lost update": (
        "tl.store(out, tl.load(out) + 1)  # BUG: read-write-race, write-write-race",
        ("tl.store(out, tl.load(out) +", "tl.atomic_add(out,"),
    ),
    "reads the one before": (
        "v = tl.load(x + pid - 1, pid > 0, 0)  # BUG: read-write-race\ntl.store(x + pid, v + 100)",
        ("store(x", "store(out"),
    ),
    "reads the one after": (
        "tl.store(x + pid, tl.load(x + pid + 1))  # BUG: read-write-race",
        ("store(x", "store(out"),
    ),
    "all read, the last writes": (
        "v = tl.load(x)\nif pid == 3:\n    tl.store(x, v + 1)  # BUG: read-write-race",
        ("store(x", "store(x + 1"),
    ),
    "zeroed by the first": (
        "if pid == 0:\n    tl.store(out, 0)\ntl.atomic_add(out, 1)  # BUG: write-write-race",
        ("store(out", "store(out + 1"),
    ),
    "total read too soon": (
        "tl.atomic_add(out, 1)\nif pid == 3:\n    tl.store(x, tl.load(out))  # BUG: read-write-race",
        ("tl.atomic_add(out, 1)\nif pid == 3", "if tl.atomic_add(out, 1) == 3"),
    ),
    "scope of one program": ("tl.atomic_add(out, 1, scope='cta')  # BUG: write-write-race", ("cta", "gpu")),
    "lanes of one store": ("tl.store(out + pid * 8 + i // 2, i)  # BUG: write-write-race", (", i)", ", i // 2)")),
    "bytes of one word": (
        "if pid == 0:\n    tl.store(out, -1)\nelse:\n"
        "    tl.store(out.to(tl.pointer_type(tl.int8)) + pid + 2, 5)  # BUG: write-write-race",
        ("+ 2", "+ 3"),
    ),
    "barrier is not for programs": (
        "tl.store(out + pid, 1)\ntl.debug_barrier()\ntl.load(out + pid // 2)  # BUG: read-write-race",
        (" // 2", ""),
    ),
    "block pointers": (
        "p = tl.make_block_ptr(out, (32,), (1,), (pid * 4,), (8,), (0,))\ntl.store(p, i)  # BUG: write-write-race",
        ("* 4", "* 8"),
    ),
    "descriptors": (
        "tl.make_tensor_descriptor(out, [32], [1], [8]).store([pid * 4], i)  # BUG: write-write-race",
        (".store", ".atomic_add"),
    ),
}


@pytest.mark.parametrize("name", PLAIN)
def test_programs_that_nothing_orders(name):
    body, fix = PLAIN[name]
    check_fix(START + body, fix, 4, x=ints(8), out=torch.zeros(32).int().numpy().copy())


def test_a_race_names_both_sides():
    body = "if tl.program_id(1) == 0:\n    tl.store(a + 5 + tl.arange(0, 2), 1.0)\nelse:\n    tl.load(b + 2)"
    a = zeros(3, 4)
    (finding,) = findings_of(body, (1, 2), a=a, b=a[1])
    assert (finding["line"], finding["program"], finding["address"]["element"]) == (6, [0, 1, 0], "b[2]")
    assert [(note["line"], note["program"], note["lane"]) for note in finding["related"]] == [(4, [0, 0, 0], [1])]


def test_a_race_through_a_table_of_pointers():
    target = zeros(4)
    table = np.array([target.ctypes.data] * 2)
    body = "tl.store(tl.load(table + pid).to(tl.pointer_type(tl.float32)), pid + 1.0)  # BUG: write-write-race"
    check_fix(
        START + body,
        ("table + pid).to(tl.pointer_type(tl.float32))", "table).to(tl.pointer_type(tl.float32)) + pid"),
        2,
        table=table,
    )


HARMLESS = {
    "in place": "tl.store(x + pid * 8 + i, tl.load(x + pid * 8 + i) * 2)",
    "same value, read back": "tl.store(out, 7)\ntl.store(out + 1 + pid, tl.load(out))",
    "a flag that many raise": "if pid % 2:\n    tl.store(out, 1)",
    "tiles of atomics": "tl.atomic_add(out + i % 3, i)\ntl.atomic_max(out + 8 + i, pid, sem='relaxed')",
    "tickets": "tl.store(out + 1 + tl.atomic_add(out, 1, sem='relaxed'), pid)",
    "tiles of tickets": "tl.store(x + (i % 2) * 16 + tl.atomic_add(out + i % 2, 1), pid * 8 + i)",
    "interleaved bytes": "tl.store(out.to(tl.pointer_type(tl.int8)) + i * 4 + pid, pid + 1)",
    "a work queue": "k = tl.atomic_add(out, 1)\nwhile k < 32:\n    tl.store(x + k, pid)\n    k = tl.atomic_add(out, 1)",
    "a loop of compare-and-swap": (
        "old = tl.atomic_add(out, 0)\nwhile tl.atomic_cas(out, old, old * 2 + 1) != old:\n"
        "    old = tl.atomic_add(out, 0)"
    ),
    "a counter that the last resets": "if tl.atomic_add(out, 1, sem='relaxed') == 3:\n    tl.store(out, 0)",
}


@SEEDS
@pytest.mark.parametrize("name", HARMLESS)
def test_programs_that_need_no_order(name, seed):
    assert kinds_of(HARMLESS[name], 4, seed, x=ints(32), out=flags(32)) == set()


CAS, XCHG = "while tl.atomic_cas(lock, 0, 1{}) != 0:\n    pass", "tl.atomic_xchg(lock, 0{})"
LOCKS = {
    "cas": (CAS.format(""), XCHG.format(""), True),
    "acquire and release": (CAS.format(", sem='acquire'"), XCHG.format(", sem='release'"), True),
    "system scope": (CAS.format(", scope='sys'"), XCHG.format(", scope='sys'"), True),
    "exchange": ("while tl.atomic_xchg(lock, 1) == 1:\n    pass", "tl.atomic_and(lock, 0)", True),
    "test first": (
        "held = 1\nwhile held:\n    if tl.load(lock, volatile=True) == 0:\n        held = tl.atomic_or(lock, 1)",
        "tl.atomic_add(lock, -1)",
        True,
    ),
    "ticket": (
        "turn = tl.atomic_add(lock + 1, 1, sem='relaxed')\n"
        "while tl.atomic_add(lock, 0, sem='acquire') != turn:\n    pass",
        "tl.atomic_add(lock, 1, sem='release')",
        True,
    ),
    "in turn, last first": (
        "while tl.atomic_cas(lock, 4 - pid, -1) != 4 - pid:\n    pass",
        "tl.atomic_xchg(lock, 5 - pid)",
        True,
    ),
    "volatile poll": ("while tl.load(lock, volatile=True) != 4 - pid:\n    pass", "tl.atomic_add(lock, 1)", True),
    "acquired after the wait": (
        CAS.format(", sem='relaxed'") + "\ntl.atomic_add(lock, 0, sem='acquire')",
        XCHG.format(""),
        True,
    ),
    "fences": (CAS.format(", sem='relaxed'") + "\nfence()", "fence()\n" + XCHG.format(", sem='relaxed'"), True),
    "relaxed lock": (CAS.format(", sem='relaxed'"), XCHG.format(""), False),
    "relaxed unlock": (CAS.format(""), XCHG.format(", sem='relaxed'"), False),
    "orderings swapped": (CAS.format(", sem='release'"), XCHG.format(", sem='acquire'"), False),
    "unlocked by a store": (CAS.format(""), "tl.store(lock, 0)", False),
    "scope of one program": (CAS.format(", scope='cta'"), XCHG.format(", scope='cta'"), False),
    "a lock each": (CAS.format("").replace("lock", "lock + pid"), XCHG.format("").replace("lock", "lock + pid"), False),
    "unlocked too soon": (CAS.format("") + "\n" + XCHG.format(""), "pass", False),
    "never waited for": ("tl.atomic_cas(lock, 0, 1)", XCHG.format(""), False),
}
FENCE = """
    @tilery.jit
    def fence():
        tl.inline_asm_elementwise("fence.acq_rel.gpu; mov.u32 $0, 0;", "=r", [], tl.int32, False, 1)
"""


@SEEDS
@pytest.mark.parametrize("name", LOCKS)
def test_locks(name, seed):
    lock, unlock, is_sound = LOCKS[name]
    body = f"{START}{lock}\ntl.store(out + i, tl.load(out + i) + 1)\ntl.debug_barrier()\n{unlock}"
    out = flags(8)
    findings = findings_of(body, 5, FENCE, {"sanitize_shuffle": seed}, lock=flags(8), out=out)
    assert {finding["kind"] for finding in findings} == (set() if is_sound else {"read-write-race", "write-write-race"})
    assert (out == 5).all()


def test_a_race_points_at_a_relaxed_atomic():
    body = f"{CAS.format('')}\ntl.store(out, tl.program_id(0))\n" + XCHG.format(", sem='relaxed'")
    (finding,) = findings_of(body, 2, lock=flags(1), out=flags(1))
    assert finding["related"][-1]["line"] == 6 and "relaxed" in finding["related"][-1]["message"]


@pytest.mark.parametrize("poll", ["tl.atomic_add(flag, 0)", "tl.load(flag, volatile=True)"])
def test_a_race_points_at_a_flag_that_a_store_sets(poll):
    body = f"""
        if tl.program_id(0) == 1:
            tl.store(out, 5)
            tl.store(flag, 1)
        else:
            while {poll} == 0:
                pass
            tl.load(out)  # BUG: read-write-race
    """
    (finding,) = check_fix(body, ("store(flag", "atomic_xchg(flag"), 2, flag=flags(1), out=flags(1))
    assert [note["line"] for note in finding["related"]] == [4, 5]


PROTOCOLS = {
    "split-k": (
        """
tl.store(part + pid * 8 + i, i + pid + 1)
tl.debug_barrier()
if tl.atomic_add(flag + pid // 4, 1, sem="acq_rel") == 3:
    rows = pid // 4 * 4 + tl.arange(0, 4)
    tl.store(out + pid // 4 * 8 + i, tl.sum(tl.load(part + rows[:, None] * 8 + i[None, :]), 0))
    tl.store(flag + pid // 4, 0)
""",
        [("acq_rel", "relaxed"), ("acq_rel", "release"), ("== 3", "== 2")],
    ),
    "counters of counters": (
        """
tl.store(part + pid, pid + 1)
if tl.atomic_add(flag + pid % 2, 1, sem="acq_rel") == 3:
    if tl.atomic_add(flag + 2, 1) == 1:
        tl.store(out, tl.sum(tl.load(part + i)))
""",
        [("acq_rel", "acquire"), ("== 1", "== 0")],
    ),
    "chain of flags": (
        """
before = 0
if pid > 0:
    while tl.atomic_add(flag + pid - 1, 0) == 0:
        pass
    before = tl.sum(tl.load(part + i, i < pid, 0))
tl.store(part + pid, before + 1)
tl.atomic_xchg(flag + pid, 1)
""",
        [
            ("flag + pid - 1", "flag"),
            (
                "tl.store(part + pid, before + 1)\ntl.atomic_xchg(flag + pid, 1)",
                "tl.atomic_xchg(flag + pid, 1)\ntl.store(part + pid, before + 1)",
            ),
        ],
    ),
    "grid barriers": (
        """
for step in range(3):
    tl.store(part + pid, step * 8 + pid + 1)
    tl.atomic_add(flag, 1, sem="release")
    while tl.atomic_add(flag, 0, sem="acquire") < step * 16 + 8:
        pass
    tl.store(out + pid, tl.sum(tl.load(part + i)))
    tl.atomic_add(flag, 1, sem="release")
    while tl.atomic_add(flag, 0, sem="acquire") < step * 16 + 16:
        pass
""",
        [('"acquire") < step * 16 + 16', '"relaxed") < step * 16 + 16')],
    ),
    "a tile of flags": (
        """
tl.store(part + pid, pid + 1)
tl.atomic_xchg(flag + pid, 1)
if pid == 0:
    while tl.sum(tl.atomic_add(flag + i, 0)) < 8:
        pass
    tl.store(out, tl.sum(tl.load(part + i)))
""",
        [("tl.atomic_add(flag + i, 0)) < 8", "tl.atomic_add(flag + i % 4, 0)) < 8")],
    ),
}


@SEEDS
@pytest.mark.parametrize("name", PROTOCOLS)
def test_protocols_and_their_near_misses(name, seed):
    body, mistakes = PROTOCOLS[name]
    assert kinds_of(body, 8, seed, part=flags(64), flag=flags(8), out=flags(16)) == set()
    for mistake in mistakes:
        assert "read-write-race" in kinds_of(
            body.replace(*mistake), 8, seed, part=flags(64), flag=flags(8), out=flags(16)
        )


def test_a_shuffle_runs_each_program_once_in_an_order_that_its_seed_fixes():
    def order(seed):
        out = flags(38)
        kinds_of("tl.store(out + 1 + tl.atomic_add(out, 1), pid)", 37, seed, out=out)
        return out[1:].tolist()

    assert order(0) == sorted(order(5)) == list(range(37))
    assert order(0) != order(5) == order(5) != order(6)


def test_a_shuffle_finds_a_race_that_ascending_order_hides():
    body = "if pid == 0:\n    tl.store(x, 9)\ntl.store(out + 1 + tl.atomic_add(out, 1), tl.load(x))"
    assert kinds_of(body, 16, 0, x=flags(1), out=flags(17)) == set()
    assert kinds_of(body, 16, 1, x=flags(1), out=flags(17)) == {"read-write-race"}


BARRIERS = {
    "reversed": "tl.store(x + i, i + 50)\n#\ntl.load(x + 7 - i)",
    "one element of a tile": "tl.store(x + i, i + 50)\n#\ntl.load(x + 3)",
    "a scalar, by every lane": "tl.store(x, 50)\n#\ntl.load(x + i * 0)",
    "transposed": "at = i[:, None] * 8 + i[None, :]\ntl.store(x + at, -at)\n#\ntl.load(x + tl.trans(at))",
    "counts read back": "tl.atomic_add(x + i // 2, 1)\n#\ntl.load(x + i)",
    "zeroed, then counted": "tl.store(out + i, 0)\n#\ntl.atomic_add(out + i // 2, 1)",
    "the next iteration": "for k in range(2):\n    #\n    v = tl.load(x + (i + 1) % 8)",
    "barrier too early": "tl.debug_barrier()\ntl.store(x + i, i + 50)\n#\ntl.load(x + i + 1)",
}


@pytest.mark.parametrize("name", BARRIERS)
def test_a_lane_reads_what_another_wrote(name):
    body = BARRIERS[name].replace("#", "pass") + "  # BUG: missing-barrier"
    if body.startswith("for"):
        body += "\n    tl.store(x + i, v + 50)"
    check_fix(START + body, ("pass", "tl.debug_barrier()"), x=ints(64), out=flags(8))


@pytest.mark.parametrize(
    "body",
    [
        "for k in range(3):\n    tl.store(x + i, tl.load(x + i) + 1)",
        "tl.store(x, 50)\ntl.load(x)",
        "tl.store(x + i, -i)\ntl.load(x + i[None, :])",
        "tl.store(x + i, -i)\ntl.load(x + 8 + i)",
        "tl.store(x + i * 0, 50)\ntl.load(x + i * 0)",
        "tl.store(x + i, -i)\nif tl.atomic_add(x + 9, 1) > 0:\n    tl.load(x + 7 - i)",
    ],
)
def test_a_lane_may_read_what_it_wrote(body):
    check(START + body, x=ints(16))


STUCK = {
    "never unlocked": (
        "while tl.atomic_cas(flag, 0, 1) == 1:!\n    pass\npass",
        ("\npass", "\ntl.atomic_xchg(flag, 0)"),
    ),
    "taken twice": (
        "for _ in range(2):\n    while tl.atomic_xchg(flag, 1) == 1:!\n        pass\ntl.atomic_xchg(flag, 0)",
        ("range(2)", "range(1)"),
    ),
    "one too few": ("tl.atomic_add(flag, 1)\nwhile tl.atomic_add(flag, 0) < 5:!\n    pass", ("5", "4")),
    "a ring": (
        "while tl.load(flag + (pid + 1) % 4, volatile=True) < 1:!\n    pass\ntl.atomic_xchg(flag + pid, 1)",
        ("< 1", "< (pid > 0)"),
    ),
    "plain load": ("while tl.load(flag) == 0:!\n    pass", ("== 0", "== 1")),
    "spins counted": (
        "spins = 0\nwhile tl.atomic_add(flag, 0) == 0:!\n    spins += 1\ntl.store(out + pid, spins)",
        ("== 0:", "+ spins < 20000:"),
    ),
    "spins counted in memory": ("while tl.atomic_add(flag, 0) == 0:!\n    tl.atomic_add(out, 1)", ("(out", "(flag")),
    "backing off": (
        "delay = 1\nwhile tl.atomic_add(flag, 0) == 0:!\n    delay = tl.minimum(delay * 2, 64)\n"
        "    for _ in range(delay):\n        tl.atomic_add(flag + 1, 0)",
        ("== 0", "== 1"),
    ),
    "tries and undoes": (
        "while tl.atomic_add(flag, 1) != 0:!\n    tl.atomic_add(flag, -1)\npass",
        ("\npass", "\ntl.atomic_add(flag, -1)"),
    ),
    "polls in rotation": (
        "k = 0\nwhile tl.atomic_add(flag + k, 0) + k < 7:!\n    k = (k + 1) % 7",
        ("< 7", "< 6"),
    ),
    "a tile of flags": (
        "tl.atomic_xchg(flag + pid, 1)\nwhile tl.sum(tl.atomic_or(flag + i, 0)) < 8:!\n    pass",
        ("8", "4"),
    ),
    "no step": ("k = 0\nwhile k < 4:!\n    k += pid", ("+= pid", "+= 1")),
}


@pytest.mark.parametrize("name", STUCK)
def test_deadlock(name):
    body, fix = STUCK[name]
    check_fix(START + body.replace(":!", ":  # BUG: deadlock"), fix, 4, flag=flags(8), out=flags(8))


def test_a_deadlock_says_what_each_program_waits_for():
    body = """
        pid = tl.program_id(0)
        tl.atomic_cas(locks + pid, 0, 1)
        tl.atomic_add(arrived, 1)
        while tl.atomic_add(arrived, 0) < 2:
            pass
        while tl.atomic_cas(locks + 1 - pid, 0, 1) == 1:  # BUG: deadlock
            pass
    """
    (finding,) = check(body, 2, locks=flags(2), arrived=flags(1))
    notes = [
        (note["line"], note["program"][0], note["address"] and note["address"]["element"])
        for note in finding["related"]
    ]
    assert notes == [(8, 0, "locks[1]"), (4, 1, None), (8, 1, "locks[0]"), (4, 0, None)]


def test_a_grid_barrier_for_more_programs_than_can_wait():
    body = "tl.atomic_add(flag, 1)\nwhile tl.atomic_add(flag, 0) < tl.num_programs(0):  # BUG: deadlock\n    pass"
    (finding,) = check(body, 2**16 + 3, flag=flags(1))
    assert "3 more cannot start" in finding["message"]


@pytest.mark.parametrize(
    "body",
    [
        "at = i\nwhile tl.max(at) > 0:\n    at = tl.load(chain + at)",
        "v = i + 300.0\nwhile tl.max(v) > 0:\n    v -= tl.load(chain + 2)",
        "while tl.load(flag + pid) < 300:\n    tl.store(flag + pid, tl.load(flag + pid) + 1)",
        "for _ in range(300):\n    k = 0\n    while k < 2 + tl.atomic_add(flag, 0):\n        k += 1",
        "k = 0\nwhile tl.atomic_add(flag, 0) == 0:\n    k += 1\n"
        "    if k == 9000 and pid == 1:\n        tl.atomic_add(flag, 1)",
    ],
)
def test_a_long_loop_is_not_a_deadlock(body):
    chain = np.maximum(np.arange(-1, 300), 0).astype(np.int32)
    check(START.replace("8)", "8) + 290") + body, 2, chain=chain, flag=flags(2))
