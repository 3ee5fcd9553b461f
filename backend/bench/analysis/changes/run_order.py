"""Puts runs in order by their names: numbers, dates or versions."""

import re
from collections.abc import Callable, Collection, Sequence
from datetime import UTC, datetime
from functools import partial

from backend.bench.errors import UserError
from backend.bench.tables.sheets import read_number

Place = tuple[float, ...]
Reader = Callable[[str], Place | None]

_DAYS = ("%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %m %y", "%m %d %y", "%d %b %Y", "%b %d %Y", "%d %b %y")
# By the number of colons, and whether AM or PM follows.
_CLOCKS = {(1, False): " %H:%M", (2, False): " %H:%M:%S", (1, True): " %I:%M %p", (2, True): " %I:%M:%S %p"}
_VERSION = re.compile(r"(\D*)(\d{1,3}(?:\.\d{1,9})+|\d{1,15})(?:-?rc(\d{1,9})|-[0-9a-f]{7,40})?", re.I)


def places_of(names: Collection[str]) -> dict[str, Place]:
    """Names with the same place are one run, as 7 and 07 are."""
    # 01.02.24 would pass for a version too, so dates come first.
    kinds: list[Sequence[Reader]] = [
        [_whole_number],
        [_iso_time],
        [partial(_time, day) for day in _DAYS],
        [partial(_number, "."), partial(_number, ","), _version],
    ]
    for readers in kinds:
        readings = [places for read in readers if (places := _read_all(names, read)) is not None]
        orders = [sorted(names, key=places.__getitem__) for places in readings]
        for order in orders[1:]:
            if pair := next(
                (pair for pair in zip(orders[0], order, strict=True) if len(set(pair)) > 1), None
            ):
                raise UserError(
                    f"Either of the runs {pair[0]!r} and {pair[1]!r} could be the earlier. "
                    "Number the runs, or write dates as 2024-12-31."
                )
        if readings and (readers is not kinds[-1] or len(set(map(_prefix, names))) == 1):
            return readings[0]
    odd = next((name for name in names if not any(read(name) for kind in kinds for read in kind)), None)
    problem = (
        f"The run {odd[:40]!r} has no place in an order" if odd else "The runs are named in several ways"
    )
    raise UserError(f"{problem}. Name all by numbers, by dates such as 2024-12-31, or by versions.")


def _read_all(names: Collection[str], read: Reader) -> dict[str, Place] | None:
    places = {}
    for name in names:
        if (place := read(name)) is None:
            return None
        places[name] = place
    return places


def _whole_number(name: str) -> Place | None:
    return (int(name),) if re.fullmatch(r"[-+]?\d{1,30}", name) else None


def _number(decimal_mark: str, name: str) -> Place | None:
    number = read_number(name, decimal_mark) if re.match(r"[-+]?\d", name) else None
    return None if number is None else (number,)


def _iso_time(name: str) -> Place | None:
    try:
        return _place(datetime.fromisoformat(name.removesuffix(" UTC")))
    except ValueError:
        return None


def _time(day: str, name: str) -> Place | None:
    text = re.sub(r"[-/., ]+", " ", name)
    # strptime remembers only five formats, and is slow to read another.
    if text.count(" ") < 2:
        return None
    clock = _CLOCKS.get((text.count(":"), text[-1] in "mM"), "")
    for spelling in dict.fromkeys([day, day.replace("%b", "%B")]):
        try:
            return _place(datetime.strptime(text, spelling + clock))
        except ValueError:
            continue
    return None


def _place(time: datetime) -> Place:
    return (time.replace(tzinfo=time.tzinfo or UTC).timestamp(),)


def _version(name: str) -> Place | None:
    """Also a revision such as r28427-6df0e3d02a, or a label such as night-7. Candidates precede their release."""
    if not (match := _VERSION.fullmatch(name)):
        return None
    return (*map(int, match[2].split(".")), *((-2, int(match[3])) if match[3] else (-1,)))


def _prefix(name: str) -> str:
    return re.split(r"\d", name)[0].casefold().strip("-+ ")
