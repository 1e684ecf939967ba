"""AMD's real-time counter."""

from typing import Any

from ... import core


@core.extern
def memrealtime(_semantic: Any = None) -> Any:
    """A counter that ticks at 100 MHz, as int64."""
    if str(_semantic.target.arch).startswith(("gfx11", "gfx12")):
        read = "s_sendmsg_rtn_b64 $0, sendmsg(MSG_RTN_GET_REALTIME)"
    else:
        read = "s_memrealtime $0"
    text = read + "\ns_waitcnt lgkmcnt(0)"
    return core.inline_asm_elementwise(text, "=s", [], core.int64, is_pure=False, pack=1, _semantic=_semantic)
