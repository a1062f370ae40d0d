"""The one place that reads the time and waits, so that tests can stand in for both.

Call these as `clock.now()`. `TIDEWHEEL_NOW`, an ISO time with an offset, fixes the present that the
calendar, retention and history see.
"""

import os
import time

from tidewheel._core.environment import undecoded
from tidewheel.errors import UsageError

monotonic = time.monotonic
sleep = time.sleep
_NOW = os.environ.encodekey("TIDEWHEEL_NOW")


def now() -> float:
    """Seconds since the epoch."""
    variables = undecoded()
    is_unset = variables is not os.environ and _NOW not in variables
    if is_unset or not (fixed := os.environ.get("TIDEWHEEL_NOW")):
        return time.time()
    from datetime import datetime

    try:
        return datetime.fromisoformat(fixed).timestamp()
    except ValueError:
        raise UsageError(f"TIDEWHEEL_NOW={fixed!r} is not an ISO time like 2026-11-03T06:00+01:00.") from None
