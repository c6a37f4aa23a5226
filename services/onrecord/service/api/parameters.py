"""The parameters that several endpoints take."""

from typing import Annotated

from litestar.params import HeaderParameter, PathParameter, QueryParameter

MAX_PAGE = 1_000
MAX_WAIT_SECONDS = 300

Id = Annotated[str, PathParameter(description="The plan's id.", max_length=128)]
Entry = Annotated[int | None, QueryParameter(ge=1, le=2**53, description="An entry's number.")]
Before = Annotated[int | None, QueryParameter(ge=1, le=2**53, description="Only what is older than this entry.")]
Limit = Annotated[int, QueryParameter(ge=1, le=MAX_PAGE)]
Text = Annotated[str | None, QueryParameter(max_length=512)]
Wait = Annotated[int, QueryParameter(ge=0, le=MAX_WAIT_SECONDS, description="Seconds to wait for the verdict.")]
Once = Annotated[
    str | None,
    HeaderParameter(
        name="Idempotency-Key",
        min_length=1,
        max_length=200,
        description="The same request with the same key is recorded once, and gets the first answer.",
    ),
]
