"""The CPU reference as the judge of a GPU. See docs/verification.md and docs/conformance.md."""

from ._verdict import Verdict, VerificationError
from ._verify import verify

__all__ = ["Verdict", "VerificationError", "verify"]
