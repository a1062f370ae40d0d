"""What a run can go by to tell one period from another."""

from enum import StrEnum


class Sight(StrEnum):
    ITS_DATE = "date"
    A_SERVER = "server"
    """Not its date, and it asks a web or database server."""
    THE_CLOCK = "clock"
    UNKNOWN = "unknown"
    """Not its date, and its code shows nothing else."""
