"""An entry's type without the patterns of what every commit brings, which take three quarters of the time to decode.

msgspec keeps one set of constraints for each class, so each of these structs gets a subclass. Those encode as their
parents do, but are not equal to them.
"""

from functools import cache
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin

import msgspec

from onrecord_schemas.record.commands import Head, Profile, RecordVerdict, Request, Result, Source, SubmitRun
from onrecord_schemas.record.events import Entry, RunRequested, VerdictRecorded

# Plans, members and all else that brings a name into the ledger keep their patterns.
_RELAXED = (Entry, Request, Head, SubmitRun, Profile, Source, RunRequested, RecordVerdict, Result, VerdictRecorded)
# It takes both kinds of default where one is absent, which its stubs do not say.
_field: Any = msgspec.field


def without_patterns(hint: Any) -> Any:
    origin, arguments = get_origin(hint), get_args(hint)
    if origin is Annotated:
        kind, limits = arguments
        return Annotated[kind, msgspec.Meta(max_length=limits.max_length)] if limits.pattern else hint
    if origin in (Union, UnionType, dict, tuple):
        return (Union if origin is UnionType else origin)[tuple(map(without_patterns, arguments))]
    return _subclass(hint) if hint in _RELAXED else hint


@cache
def _subclass(kind: type[msgspec.Struct]) -> type[msgspec.Struct]:
    fields = [
        (one.name, hint, _field(default=one.default, default_factory=one.default_factory, name=one.encode_name))
        for one in msgspec.structs.fields(kind)
        if (hint := without_patterns(one.type)) != one.type
    ]
    return msgspec.defstruct(kind.__name__, fields, bases=(kind,))
