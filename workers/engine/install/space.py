"""Refuses an install that would leave a device short of room."""

import re
from dataclasses import dataclass

from backend.bench.errors import UserError
from backend.bench.units import format_bytes
from workers.engine.install.jobs import Jobs


@dataclass(frozen=True)
class Store:
    name: str
    df_script: str
    margin_bytes: int
    cure: str


# JFFS2 needs a few free erase blocks even to delete, and a router with full flash forgets its settings.
FLASH = Store(
    "flash",
    "df -Pk /overlay 2>/dev/null || df -Pk /usr",
    512 * 2**10,
    "Remove packages that it does not need, or flash an image that has these built in.",
)
# /tmp is RAM, and may promise more than the kernel has left.
TMP = Store(
    "/tmp",
    "df -Pk /tmp; grep '^MemAvailable:' /proc/meminfo",
    2**20,
    "Delete files in /tmp, or reboot the device.",
)
DISK = Store("disk space", "df -Pk /usr /var", 100 * 2**20, "Make room in /usr and /var.")


async def require_room(jobs: Jobs, store: Store, needed_bytes: int, purpose: str) -> None:
    output = await jobs.device.run(store.df_script, log_output=False)
    free_kib = [int(each) for each in re.findall(r"\s(\d{1,18})\s+\d+%\s", output.stdout)]
    if not free_kib:
        raise UserError(
            f"Cannot tell how much {store.name} is free on {jobs.name}, so nothing was installed. "
            f"Check that `{store.df_script}` works there."
        )
    free_kib += [int(each) for each in re.findall(r"^MemAvailable:\s+(\d{1,18}) kB", output.stdout, re.M)]
    free_bytes = min(free_kib) * 1024
    figures = (
        f"{format_bytes(free_bytes)} is free, about {format_bytes(needed_bytes)} is needed for {purpose}, "
        f"and {format_bytes(store.margin_bytes)} must stay free"
    )
    if free_bytes - needed_bytes < store.margin_bytes:
        raise UserError(
            f"{jobs.name} has too little {store.name}: {figures}. Nothing was installed. {store.cure}"
        )
    jobs.note(f"Enough {store.name}: {figures}.")
