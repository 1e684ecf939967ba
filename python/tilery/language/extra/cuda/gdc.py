"""Grid dependency control, which lets consecutive launches overlap. On the CPU they never do."""

from typing import Any

from ... import core


def _control(action: str, _semantic: Any) -> None:
    # Inline assembly must have a result.
    text = f"griddepcontrol.{action}; mov.u32 $0, 0;"
    core.inline_asm_elementwise(text, "=r", [], core.int32, is_pure=False, pack=1, _semantic=_semantic)


@core.extern
def gdc_wait(_semantic: Any = None) -> None:
    """Waits until the previous launch has ended and its stores can be read."""
    _control("wait", _semantic)


@core.extern
def gdc_launch_dependents(_semantic: Any = None) -> None:
    """Lets the next launch begin, once every program has called this or ended."""
    _control("launch_dependents", _semantic)
