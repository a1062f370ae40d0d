"""The environment, for code that looks at it for every task."""

import os
from collections.abc import Mapping
from typing import Any


def undecoded() -> Mapping[Any, Any]:
    """Quick to compare and to search, as `os.environ` itself is not. A test may have replaced that with a dict."""
    return getattr(os.environ, "_data", os.environ)
