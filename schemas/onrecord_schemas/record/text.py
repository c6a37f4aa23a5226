"""How kept text is told from other blobs (docs/format.md)."""

TEXT_MAGIC = b"onrecord-text/1\n"
NOT_IN_GIT = (
    "a plan's `keep` would push prompts and outputs to the branch, where all who can clone it could read them; "
    "keep the evidence elsewhere, with ONRECORD_EVIDENCE on a new ledger or `onrecord move-evidence`, or drop `keep`"
)


def text_header(evidence: str) -> bytes:
    """Text names its evidence, so that no other run's erasure can take it, or leave it behind."""
    return TEXT_MAGIC + evidence.encode() + b"\n"
