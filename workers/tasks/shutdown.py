"""Tells the pool that the worker is stopping. Celery alone would wait for running jobs, for hours."""

import mmap
from typing import Any

# Anonymous memory stays shared across a fork, and writing it is safe in a signal handler.
_flag = mmap.mmap(-1, 1)


def request(**_: Any) -> None:
    _flag[0] = 1


def is_requested() -> bool:
    return bool(_flag[0])
