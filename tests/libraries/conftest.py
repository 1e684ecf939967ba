"""These tests import real Triton libraries, so `triton` must be Tilery before they are collected."""

import pytest

import tilery
from tilery._sanitizer import Check

tilery.alias_triton()

# Under --sanitize. docs/sanitizer.md says why each is a fault of the library's.
KNOWN_FINDINGS = {
    ("undefined-lanes", "layer_norm_bwd_kernel"),
    ("undefined-lanes", "layer_norm_gated_bwd_kernel"),
    ("undefined-lanes", "fused_chunk_based_bwd_kernel"),
    ("undefined-lanes", "parallel_based_bwd_kernel"),
    ("missing-barrier", "_moe_router_histogram_kernel"),
}


@pytest.fixture(autouse=True)
def tolerate_known_findings(monkeypatch):
    """Drops just those, so that the rest of each op is still checked."""
    hear = Check.hear

    def hear_unless_known(check, kind, *rest):
        return None if (kind, check._kernel) in KNOWN_FINDINGS else hear(check, kind, *rest)

    monkeypatch.setattr(Check, "hear", hear_unless_known)
