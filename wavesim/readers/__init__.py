"""Reading measured data: tables, arrays and seismic traces."""

from wavesim.readers.arrays import read_npy, read_raw
from wavesim.readers.errors import MissingColumnError, MissingFileError, ReadError
from wavesim.readers.segy import Traces, read_segy
from wavesim.readers.table import Table
from wavesim.readers.tables import read_table

__all__ = [
    "MissingColumnError",
    "MissingFileError",
    "ReadError",
    "Table",
    "Traces",
    "read_npy",
    "read_raw",
    "read_segy",
    "read_table",
]
