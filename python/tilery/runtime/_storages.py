"""Finds the live array that holds an address, for pointers that a kernel makes from integers."""

from __future__ import annotations

import gc
import sys
import threading
import weakref
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from itertools import accumulate, compress, filterfalse
from typing import Any

from ._arguments import HOST, Memory, resolve

_CHUNK = 1 << 14  # objects whose referents are listed at a time

# Arrays that earlier launches have asked for, by id. Trying them first spares most searches of the heap.
_found_before: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()


def _instances(objects: list[Any], cls: Any) -> list[Any]:
    classes = {found for found in set(map(type, objects)) if issubclass(found, cls)}
    return list(compress(objects, map(classes.__contains__, map(type, objects)))) if classes else []


def _array_classes() -> tuple[type, ...]:
    places = (("torch", "Tensor"), ("torch", "UntypedStorage"), ("numpy", "ndarray"))
    return tuple(getattr(sys.modules[module], name) for module, name in places if module in sys.modules)


def _held_by(objects: list[Any]) -> Iterator[Any]:
    """The collector lists neither NumPy arrays nor containers that hold only such things; their holders do."""
    pending = [objects[start : start + _CHUNK] for start in range(0, len(objects), _CHUNK)]
    seen: set[int] = set()
    while pending:
        held = gc.get_referents(*pending.pop())
        yield from _instances(held, _array_classes())
        hidden = {id(x): x for x in filterfalse(gc.is_tracked, _instances(held, (dict, tuple))) if id(x) not in seen}
        if hidden:
            seen.update(hidden)
            pending.append(list(hidden.values()))


def _in_frames() -> Iterator[Any]:
    values: list[Any] = []
    for top in sys._current_frames().values():
        frame: Any = top
        while frame is not None:
            values += list(frame.f_locals.values())
            frame = frame.f_back
    yield from _instances(values, _array_classes())
    yield from _held_by(values)


def _searches() -> Iterator[Iterable[Any]]:
    """Places to look, cheapest first."""
    yield list(_found_before.values())
    yield _instances(gc.get_objects(0) + gc.get_objects(1), _array_classes())
    # The list of all objects is not kept: it would hold every one of them in a cycle, through this frame.
    yield _instances(gc.get_objects(), _array_classes())
    yield _in_frames()
    yield _held_by(gc.get_objects())


def _memory(array: Any) -> Memory | None:
    try:
        if hasattr(array, "dtype"):
            return memory if (memory := resolve(array)).device == HOST else None
        return Memory(None, 0, array.data_ptr(), array.nbytes(), False, array) if array.device.type == "cpu" else None
    except Exception:  # sparse, fake and device tensors, and others with no host memory of their own
        return None


class Finder:
    """Serves one launch, and keeps what it has found alive until then."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._searches = _searches()
        self._arrays: list[tuple[Memory, Any]] = []  # by the start of their storage
        self._furthest: list[tuple[int, bool, int]] = []  # (end, writable, index) of the best among each prefix

    def _add(self, arrays: Iterable[Any]) -> None:
        distinct = {id(array): array for array in arrays}.values()
        self._arrays += [(memory, array) for array in distinct if (memory := _memory(array)) and memory.size > 0]
        self._arrays.sort(key=lambda entry: entry[0].begin)
        reaches = ((m.begin + m.size, not m.read_only, index) for index, (m, _) in enumerate(self._arrays))
        self._furthest = list(accumulate(reaches, max))

    def _lookup(self, address: int) -> tuple[int, int, bool] | None:
        count = bisect_right(self._arrays, address, key=lambda entry: entry[0].begin)
        if not count or self._furthest[count - 1][0] <= address:
            return None
        memory, array = self._arrays[self._furthest[count - 1][2]]
        _found_before[id(array)] = array
        return memory.begin, memory.size, memory.read_only

    def __call__(self, address: int) -> tuple[int, int, bool] | None:
        """(begin, size, read_only) of the storage that holds the address."""
        with self._lock:
            while (span := self._lookup(address)) is None and (arrays := next(self._searches, None)) is not None:
                self._add(arrays)
            return span
