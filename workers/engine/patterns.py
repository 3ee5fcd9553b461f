"""Searches a device's answer for a pattern that may backtrack for hours."""

import asyncio
import json
import sys

CPU_LIMIT_S = 2
# A process can be stopped in mid-search, and a thread cannot. Meanwhile the leases are renewed.
_SEARCH = """
import json, re, signal, sys
pattern, text, limit_s = json.load(sys.stdin)
signal.setitimer(signal.ITIMER_PROF, limit_s)
sys.exit(not re.search(pattern, text))
"""


async def is_found(pattern: str, text: str) -> bool:
    """False too if the search takes too long."""
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-I", "-S", "-c", _SEARCH, stdin=asyncio.subprocess.PIPE, start_new_session=True
    )
    try:
        await process.communicate(json.dumps([pattern, text, CPU_LIMIT_S]).encode())
    finally:
        if process.returncode is None:
            process.kill()
            await process.wait()
    return process.returncode == 0
