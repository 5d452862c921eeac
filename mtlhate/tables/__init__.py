"""The one table reader and the one table writer, which every command uses."""

from mtlhate.tables.cells import texts
from mtlhate.tables.header import Column
from mtlhate.tables.reading import Table, read_columns
from mtlhate.tables.storage import TableOptions
from mtlhate.tables.writing import check_output, write_frame, write_table

__all__ = ["Column", "Table", "TableOptions", "check_output", "read_columns", "texts", "write_frame", "write_table"]
