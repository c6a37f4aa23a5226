"""Answers that are tables, as data frames. Neither library is needed until it is asked for."""

from collections.abc import Mapping, Sequence
from importlib import import_module
from typing import Any


class Tabular:
    __slots__ = ()

    def columns(self) -> Mapping[str, Sequence[object]]:
        raise NotImplementedError

    def to_pandas(self) -> Any:
        return import_module("pandas").DataFrame(self.columns())

    def to_polars(self) -> Any:
        return import_module("polars").DataFrame(self.columns(), strict=False)
