"""Figures as people read them. Bits are decimal, bytes binary."""

from collections.abc import Callable, Sequence
from typing import NamedTuple


def three_digits(value: float) -> str:
    rounded = float(f"{value:.3g}")
    return f"{rounded:.{0 if rounded >= 100 else 1 if rounded >= 10 else 2 if rounded >= 1 else 3}f}"


def format_rate(rate_bps: float) -> str:
    rounded = float(f"{rate_bps:.3g}")
    for unit, size in (("Gbit/s", 1e9), ("Mbit/s", 1e6), ("kbit/s", 1e3)):
        if rounded >= size:
            return f"{three_digits(rate_bps / size)} {unit}"
    return f"{rate_bps:.0f} bit/s"


def format_bytes(count: int) -> str:
    for unit, size in (("GiB", 2**30), ("MiB", 2**20), ("KiB", 2**10)):
        if count >= size:
            return f"{count / size:.{0 if count >= 10 * size else 1}f} {unit}"
    return f"{count} B"


def format_duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60} h {minutes % 60} min"
    return f"{minutes} min {rest} s" if minutes else f"{rest} s"


def format_time(time_ms: float) -> str:
    return f"{three_digits(time_ms)} ms"


def format_packet_rate(rate_pps: float) -> str:
    return f"{float(f'{rate_pps:.3g}'):,.0f} packets/s"


def format_percent(share_percent: float) -> str:
    """A loss that is tiny does not read as none."""
    if 0 < share_percent < 0.001:
        return "under 0.001%"
    return f"{float(f'{share_percent:.3g}'):g}%"


def format_setting(value: object) -> str:
    """As a plan would state it."""
    if isinstance(value, bool):
        return "on" if value else "off"
    return "not set" if value is None else str(value)


def span(low: float | None, high: float | None, word: Callable[[float], str]) -> str:
    if low is None or high is None:
        return ""
    return f"{word(low).removesuffix(' ' + word(high).split()[-1])} to {word(high)}"


def counted(count: float, noun: str) -> str:
    """For a noun whose plural adds an s."""
    return f"{count:.15g} {noun}{'s' * (count != 1)}"


def some_of(names: Sequence[str], most: int = 5) -> str:
    return ", ".join(names[:most]) + f" and {len(names) - most} more" * (len(names) > most)


class Unit(NamedTuple):
    suffix: str
    """Ends the names of fields and of exported columns."""
    format: Callable[[float], str]
    symbol: str
    """On a chart's axis."""
    size: float = 1
    """Of the axis's unit, in the field's."""


BIT_RATE = Unit("bps", format_rate, "Mbit/s", 1e6)
PACKET_RATE = Unit("pps", format_packet_rate, "packets/s")
MILLISECONDS = Unit("ms", format_time, "ms")
PERCENT = Unit("percent", format_percent, "%")
BYTES = Unit("bytes", lambda count: f"{round(count, 1):g} B", "B")
