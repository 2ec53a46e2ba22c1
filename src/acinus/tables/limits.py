"""How large a table may be. A small file can stand for a vast one."""

from pathlib import Path

from acinus.errors import TableError

MAX_BYTES = 256 * 2**20
MAX_ROWS = 3_000_000
MAX_CELLS = 70_000_000


def check_size(path: Path, *, size: int = 0, rows: int = 0, cells: int = 0) -> None:
    """Empty rows and cells count too."""
    for found, limit, stated in (
        (size, MAX_BYTES, f"{MAX_BYTES // 2**20} MB"),
        (rows, MAX_ROWS, f"{MAX_ROWS:,} rows"),
        (cells, MAX_CELLS, f"{MAX_CELLS:,} cells"),
    ):
        if found > limit:
            raise TableError(f"{path} is over the limit of {stated} for a table.")
