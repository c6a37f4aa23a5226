"""The struct that every message derives from, and the vocabulary they share."""

from typing import Annotated, Literal

import msgspec


class Message(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True, gc=False):
    """Defaults are left out when encoded, so adding an optional field changes no stored bytes and no hash.

    A message is a tree, so the collector of cycles need not visit it.
    """


Hash = Annotated[str, msgspec.Meta(pattern=r"^[0-9a-f]{64}$", max_length=64, description="BLAKE3, in hex")]
PublicKey = Annotated[str, msgspec.Meta(pattern=r"^[0-9a-f]{64}$", max_length=64, description="Ed25519, in hex")]
Signature = Annotated[str, msgspec.Meta(pattern=r"^[0-9a-f]{128}$", max_length=128, description="Ed25519, in hex")]
# The look-ahead is there because Python's `$` also matches before a final line feed.
Slug = Annotated[str, msgspec.Meta(pattern=r"^[A-Za-z0-9][A-Za-z0-9._@-]*$(?!\n)", max_length=128)]
SLUG_IN_WORDS = "a name made of letters, digits and . _ @ -"
Label = Annotated[str, msgspec.Meta(min_length=1, max_length=512)]
Prose = Annotated[str, msgspec.Meta(max_length=20_000)]
Seq = Annotated[int, msgspec.Meta(ge=1, le=2**53)]
Count = Annotated[int, msgspec.Meta(ge=0, le=2**53)]

Kind = Literal["confirmatory", "diagnostic", "screening", "exploratory"]
Outcome = Literal["CONFIRMED", "REFUTED", "INCONCLUSIVE", "INVALID", "GO", "RE-SCOPE", "DROP", "RANKED"]
Disposition = Literal[
    "adopt-challenger",
    "retain-baseline",
    "reject-challenger",
    "reduce-scope",
    "revise",
    "acquire-evidence",
    "rerun",
    "go",
    "re-scope",
    "drop",
]
Status = Literal["held", "breached", "unresolved"]


class TakenLook(Message, frozen=True):
    """A look at an online test that may stop early, at this share of its horizon."""

    share: Annotated[float, msgspec.Meta(gt=0)]
    # The most by which one unit's variance has risen since the look before, as a factor.
    growth: Annotated[float, msgspec.Meta(ge=1)] = 1.0
    # A multiple of that variance for each challenger and metric, from which the next look takes its growth.
    spreads: tuple[tuple[str, Annotated[float, msgspec.Meta(gt=0)]], ...] = ()
