"""How each kind of error is written on the wire, and read back."""

from onrecord_schemas.errors import NotAuthorized, NotFound, OnrecordError, Refused, Tampered, Unreachable
from onrecord_schemas.messages import Problem, ProblemKind


class Unauthenticated(NotAuthorized):
    """The request carries no valid credential."""


class TooLarge(Refused):
    pass


class TooFast(Unreachable):
    pass


# A subclass comes before its base.
KINDS: dict[ProblemKind, tuple[type[OnrecordError], int]] = {
    "unauthenticated": (Unauthenticated, 401),
    "not-authorized": (NotAuthorized, 403),
    "not-found": (NotFound, 404),
    "too-large": (TooLarge, 413),
    "refused": (Refused, 400),
    "tampered": (Tampered, 409),
    "too-fast": (TooFast, 429),
    "unreachable": (Unreachable, 503),
    "bug": (Unreachable, 500),
}


def problem_of(error: OnrecordError) -> Problem:
    kind = next(kind for kind, (base, _) in KINDS.items() if isinstance(error, base))
    return Problem(kind, str(error).encode(errors="backslashreplace").decode())


def error_of(problem: Problem) -> OnrecordError:
    return KINDS[problem.kind][0](problem.message)
