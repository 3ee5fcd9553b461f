"""Turns Ctrl-C, a kill and a closed terminal into a cancellation, so that the engine can clean up."""

import asyncio
import signal
from collections.abc import Coroutine
from typing import Any

_STOPS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def run_until_signalled(work: Coroutine[Any, Any, object]) -> None:
    async def run() -> None:
        task = asyncio.create_task(work)
        for stop in _STOPS:
            asyncio.get_running_loop().add_signal_handler(stop, task.cancel)
        await task

    handlers = {stop: signal.getsignal(stop) for stop in _STOPS}
    try:
        asyncio.run(run())
    finally:
        # A loop that closes leaves the system's defaults behind.
        for stop, handler in handlers.items():
            signal.signal(stop, handler)
