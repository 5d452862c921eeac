"""The one table reader and the one table writer, which every command uses."""

from mtlhate.data.tables.cells import texts
from mtlhate.data.tables.header import Column
from mtlhate.data.tables.reading import Table, read_columns
from mtlhate.data.tables.writing import check_output, write_frame, write_table

__all__ = ["Column", "Table", "check_output", "read_columns", "texts", "write_frame", "write_table"]
