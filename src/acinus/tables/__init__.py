"""Tables as people save them: CSV, TSV or xlsx, in any locale."""

from acinus.tables.reading import SUFFIXES, column_name, read_table
from acinus.tables.row import Row
from acinus.tables.writing import check_replaceable, unguarded, write_table

__all__ = [
    "SUFFIXES",
    "Row",
    "check_replaceable",
    "column_name",
    "read_table",
    "unguarded",
    "write_table",
]
