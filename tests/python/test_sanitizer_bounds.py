"""Accesses outside a storage or a view, and misaligned ones."""

import numpy as np
import pytest
import torch
from numpy.lib.stride_tricks import as_strided, sliding_window_view
from sanitizing import check, check_fix, findings_of, flags, floats, ints, source_of, zeros
from snippets import define

import tilery
import tilery.language as tl
from tilery.runtime.errors import OutOfBoundsError, SanitizerError
from tilery.tools.tensor_descriptor import TensorDescriptor


@pytest.mark.parametrize(
    ("access", "noun"),
    [
        ("tl.load(x + i, i < 11)", "load"),
        ("tl.store(x + i, 5, i < 11)", "store"),
        ("tl.atomic_add(x + i, 5, i < 11)", "atomic"),
    ],
)
@pytest.mark.parametrize(("length", "kind"), [(10, "bounds"), (20, "view")])
def test_each_access_has_its_kind(access, noun, length, kind):
    body = f"i = tl.arange(0, 16)\n{access}  # BUG: out-of-{kind}-{noun}"
    (finding,) = check_fix(body, ("11", "10"), x=flags(length)[:10])
    assert (finding["program"], finding["lane"]) == ([0, 0, 0], [10])
    assert finding["address"] == {"element": "x[10]", "argument": "x", "shape": [10], "strides": [1]}


VIEWS = {
    "every other": lambda a: a[::2],
    "reversed": lambda a: a[40:7:-3],
    "columns": lambda a: a.reshape(8, 12)[1:7, 2:9],
    "transposed": lambda a: a.reshape(8, 12)[1:, :5].T,
    "flipped rows": lambda a: a.reshape(8, 12)[::-2, 3::4],
    "three axes": lambda a: a.reshape(4, 4, 6).transpose(1, 2, 0)[:3, 1:5, ::2],
    "diagonal": lambda a: a.reshape(8, 12).diagonal(1),
    "broadcast": lambda a: np.broadcast_to(a[5:50:5, None], (9, 7)),
    "windows": lambda a: sliding_window_view(a[3:80:2], 4)[::3],
    "interleaved": lambda a: as_strided(a[2:], (5, 4), (7 * 4, 11 * 4)),
    "one element": lambda a: a[17:18].reshape(()),
    "no elements": lambda a: a.reshape(8, 12)[3:3, 4:],
}


@tilery.jit(do_not_specialize=["offset"])
def load_at(x, offset):
    tl.load(x + offset)


@pytest.mark.parametrize("name", VIEWS)
def test_exactly_the_elements_of_a_view_are_allowed(name):
    storage = np.arange(96, dtype=np.float32)
    view = VIEWS[name](storage)
    first = (view.ctypes.data - storage.ctypes.data) // 4
    allowed = set()
    for index in range(96):
        try:
            with tilery.settings(sanitize=True):
                load_at[(1,)](view, index - first)
            allowed.add(index)
        except SanitizerError as error:
            assert [finding["kind"] for finding in error.findings] == ["out-of-view-load"]
    assert allowed == set(view.flat)


@pytest.mark.parametrize("name", [name for name in VIEWS if "element" not in name])
def test_an_address_is_named_by_its_indices(name):
    storage = np.arange(96, dtype=np.float32)
    view = VIEWS[name](storage)
    first = (view.ctypes.data - storage.ctypes.data) // 4
    wanted = view.flat[view.size // 2 + 1]
    body = "tl.load(x + offset + tl.load(gap, False))"
    (finding,) = findings_of(body, x=view, offset=int(wanted) - first, gap=flags(1))
    assert eval(finding["address"]["element"], {"x": view}) == wanted


@pytest.mark.parametrize(
    ("offset", "element"), [(4, "x[0, 4]"), (11, "x[1, -1]"), (-1, "x[0, -1]"), (38, "x[3, 2]"), (-12, "x[-1, 0]")]
)
def test_a_stray_address_shows_which_index_is_out_of_range(offset, element):
    (finding,) = findings_of("tl.load(x + offset)", x=floats(8, 12)[2:5, 3:7], offset=offset)
    assert finding["address"]["element"] == element


def test_an_address_between_elements_has_a_remainder():
    (finding,) = findings_of("tl.load(x + 7)", x=floats(16)[::3])
    assert finding["address"]["element"] == "x[2] + 1 element"


def test_another_argument_in_the_same_storage_lends_its_elements():
    body = "tl.load(k + tl.arange(0, 4)[:, None] * 24 + tl.arange(0, 16)[None, :])"
    qkv = torch.ones(4, 24)
    check(body, k=qkv[:, 8:16], v=qkv[:, 16:])
    check(body + "  # BUG: out-of-view-load", k=qkv[:, 8:16], q=qkv[:, :8])


def test_an_argument_in_another_storage_lends_nothing():
    a, b = floats(8), floats(8)
    check("tl.load(a + gap)  # BUG: out-of-bounds-load", a=a, b=b, gap=(b.ctypes.data - a.ctypes.data) // 4)


def test_a_missing_column_mask_spills_into_the_gap_between_rows():
    body = """
        r, c = tl.arange(0, 4)[:, None], tl.arange(0, 8)[None, :]
        tl.store(x + r * 16 + c, 1.0, r < 4)  # BUG: out-of-view-store
    """
    (finding,) = check_fix(body, ("r < 4", "c < 6"), x=zeros(4, 16)[:, :6])
    assert (finding["lane"], finding["address"]["element"]) == ([0, 6], "x[0, 6]")


def test_gathered_rows_and_pointers_picked_by_lane_are_checked():
    body = """
        i = tl.arange(0, 4)
        rows = tl.load(index + i)
        tl.load(x + rows[:, None] * 8 + i[None, :])  # BUG: out-of-view-load
        tl.load(tl.where(i < 2, x, y) + i + 1)  # BUG: out-of-view-load
    """
    check(body, index=ints(4), x=floats(6, 8)[:4, :4], y=floats(8)[:4])


def test_a_block_pointer_needs_its_boundary_check():
    body = """
        block = tl.make_block_ptr(x, (6, 10), (16, 1), (0, 0), (8, 8), (1, 0))
        for _ in range(2):
            tl.store(block, tl.full((8, 8), 2, tl.float32), boundary_check=(0,))  # BUG: out-of-view-store
            block = tl.advance(block, (0, 8))
    """
    check_fix(body, ("(0,)", "(0, 1)"), x=zeros(8, 16)[:6, :10])


def test_a_descriptor_larger_than_its_view():
    body = """
        d = tl.make_tensor_descriptor(x, [8, 12], [16, 1], [8, 16])
        d.store([0, 0], d.load([0, 0]))  # BUG: out-of-view-load, out-of-view-store
    """
    check_fix(body, ("12", "8"), x=torch.ones(8, 16)[:, :8])


def test_a_host_descriptor_is_clipped_to_its_view():
    x = torch.ones(16, 32)[:10, 4:24]
    check("d.store([8, 16], d.load([8, 16]) + 1)", d=TensorDescriptor.from_tensor(x, [8, 8]))


@pytest.mark.parametrize("fix", [("x + 1,", "x + 4,"), ("[14, 1]", "[16, 1]"), ("[0, 3]", "[0, 4]")])
def test_a_descriptor_works_in_units_of_sixteen_bytes(fix):
    body = """
        d = tl.make_tensor_descriptor(x + 4, [4, 8], [16, 1], [4, 4])
        d.load([0, 4])  # BUG: misaligned-access
    """
    check_fix(body.replace(*fix[::-1]), fix, x=torch.ones(8, 16))


def test_a_pointer_cast_after_a_byte_offset_is_misaligned():
    body = "tl.load((x + 2).to(tl.pointer_type(tl.int32)) + tl.arange(0, 4))  # BUG: misaligned-access"
    check_fix(body, ("+ 2", "+ 4"), x=zeros(64, dtype=np.uint8))


def test_a_wider_load_must_stay_inside_the_view():
    body = "tl.load(x.to(tl.pointer_type(tl.int32)) + 1)  # BUG: out-of-view-load"
    check_fix(body, ("+ 1", "+ 0"), x=zeros(64, dtype=np.uint8)[:6])


def test_a_pointer_from_a_table_is_held_to_its_storage():
    target = floats(12)
    body = """
        i = tl.arange(0, 16)
        tl.load(tl.load(table).to(tl.pointer_type(tl.float32)) + i, i < 13)  # BUG: out-of-bounds-load
    """
    check_fix(body, ("13", "12"), table=np.array([target.ctypes.data]))


def test_an_expanded_tensor_gets_its_own_advice():
    (finding,) = findings_of("tl.load(x + tl.arange(0, 8))", x=torch.ones(1).expand(8))
    assert "expanded" in finding["fix"]


def test_a_stray_store_is_not_made_and_is_still_an_out_of_bounds_error():
    x = zeros(4)
    kernel = define(source_of("tl.store(x + tl.arange(0, 8), 1.0)", ["x"]))["kernel"]
    with tilery.settings(sanitize=True), pytest.raises(OutOfBoundsError, match="out-of-bounds-store"):
        kernel[(1,)](x)
    assert not x.any()
    with tilery.settings(sanitize=True, sanitize_ignore="out-of-bounds"), pytest.raises(OutOfBoundsError) as caught:
        kernel[(1,)](x)
    assert not isinstance(caught.value, SanitizerError)


def test_a_tolerated_read_is_reported_and_the_launch_goes_on():
    out = zeros(8)
    body = "i = tl.arange(0, 8)\ntl.store(out + i, tl.load(x + i))  # BUG: out-of-bounds-load"
    with pytest.warns(RuntimeWarning):
        check(body, settings={"bounds": "warn"}, x=floats(3), out=out)
    assert out.tolist() == [1, 2, 3, 0, 0, 0, 0, 0]
