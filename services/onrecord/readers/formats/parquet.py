"""Parquet."""

from onrecord.readers.files import File
from onrecord.readers.formats import Claim
from onrecord.readers.limits import MAX_COLUMNS, MAX_ROWS, at_most, check_expansion
from onrecord.readers.memory import from_arrow
from onrecord.readers.sheet import Sheet, Wanted


def claim(file: File) -> Claim:
    return Claim.SIGNATURE if file.head.startswith(b"PAR1") else Claim.NONE


def read(file: File, wanted: Wanted) -> Sheet:
    from pyarrow.parquet import ParquetFile

    with file.open() as stream:
        parquet = ParquetFile(stream)
        about = parquet.metadata
        at_most(MAX_ROWS, about.num_rows, "rows")
        at_most(MAX_COLUMNS, about.num_columns, "columns")
        check_expansion(file.size, sum(about.row_group(i).total_byte_size for i in range(about.num_row_groups)))
        header = parquet.schema_arrow.names
        return from_arrow("parquet", header, parquet.read([name for name in header if name in wanted]), wanted)
