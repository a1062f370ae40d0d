"""What a run goes by, if it never looks at its task's date."""

from enum import StrEnum


class Sight(StrEnum):
    A_SERVER = "server"
    """Of the web, or of a database."""
    THE_CLOCK = "clock"
    UNKNOWN = "unknown"
    """Its code does not show it."""
