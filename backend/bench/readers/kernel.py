"""Reads what the kernel says about traffic."""

import re
from typing import NamedTuple

_INTERFACE = re.compile(r"^\s*([^\s:]+):\s*([0-9]{1,20})(?: +[0-9]+){7} +([0-9]{1,20})", re.MULTILINE)


class Counters(NamedTuple):
    received_bytes: int
    sent_bytes: int

    def since(self, earlier: "Counters") -> "Counters":
        """Old 32-bit kernels wrap at 4 GiB."""
        return Counters(
            *(
                now - then if now >= then else (now - then) % 2**32
                for now, then in zip(self, earlier, strict=True)
            )
        )


def read_counters(proc_net_dev: str) -> dict[str, Counters]:
    return {
        name: Counters(int(received), int(sent)) for name, received, sent in _INTERFACE.findall(proc_net_dev)
    }


def read_segment_bytes(ss_output: str, *, sending: bool) -> int | None:
    """The payload of a full segment on the busiest socket of `ss -tin`."""
    volume, size = ("bytes_acked", "mss") if sending else ("bytes_received", "rcvmss")
    sockets = [dict(re.findall(r"\b(\w+):([0-9]{1,20})\b", each)) for each in ss_output.splitlines()]
    busiest = max(sockets, key=lambda each: int(each.get(volume, 0)), default={})
    # Until data has flowed, the kernel shows its first guess.
    if int(busiest.get(volume, 0)) < 10_000:
        return None
    segment_bytes = int(busiest.get(size, 0))
    return segment_bytes if 0 < segment_bytes < 2**16 else None
