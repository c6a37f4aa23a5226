"""Parquet."""

from onrecord.inputs.files import File
from onrecord.inputs.limits import MAX_COLUMNS, MAX_ROWS, MAX_VALUES, at_most, check_expansion
from onrecord.inputs.memory import from_arrow
from onrecord.inputs.sheet import Confidence, Sheet, WantedColumns


def recognise(file: File) -> Confidence:
    return Confidence.SIGNATURE if file.head.startswith(b"PAR1") else Confidence.NONE


def read(file: File, wanted: WantedColumns) -> Sheet:
    from pyarrow.parquet import ParquetFile

    with file.open() as stream:
        parquet = ParquetFile(stream)
        about, header = parquet.metadata, parquet.schema_arrow.names
        at_most(MAX_ROWS, about.num_rows, "rows")
        at_most(MAX_COLUMNS, about.num_columns, "columns")
        used = [name for name in header if name in wanted]
        leaves = [i for i in range(about.num_columns) if _is_under(about.schema.column(i).path, used)]
        chunks = [about.row_group(group).column(leaf) for group in range(about.num_row_groups) for leaf in leaves]
        at_most(MAX_VALUES, sum(chunk.num_values for chunk in chunks), "values in the columns to be read")
        check_expansion(file.size, sum(chunk.total_uncompressed_size for chunk in chunks))
        # Text that is stored as a dictionary stays one until its full size has been checked.
        coded = {chunk.path_in_schema for chunk in chunks if chunk.has_dictionary_page}
        table = ParquetFile(stream, metadata=about, read_dictionary=coded).read(used)
        return from_arrow("parquet", header, table, wanted)


def _is_under(path: str, names: list[str]) -> bool:
    return any(f"{path}.".startswith(f"{name}.") for name in names)
