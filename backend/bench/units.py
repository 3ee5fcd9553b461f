"""Figures as people read them. Bits are decimal, bytes binary."""


def three_digits(value: float) -> str:
    rounded = float(f"{value:.3g}")
    return f"{rounded:.{0 if rounded >= 100 else 1 if rounded >= 10 else 2 if rounded >= 1 else 3}f}"


def format_rate(rate_bps: float) -> str:
    for unit, size in (("Gbit/s", 1e9), ("Mbit/s", 1e6), ("kbit/s", 1e3)):
        if float(f"{rate_bps:.3g}") >= size:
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


def counted(count: float, noun: str) -> str:
    """For a noun whose plural adds an s."""
    return f"{count:.15g} {noun}{'s' * (count != 1)}"
