"""Each study's main table, laid out from its stored results."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from backend.bench.plans import tunnel_label
from backend.bench.results.metrics import THROUGHPUT
from backend.bench.units import format_rate, format_time
from backend.common.tables import Column, Table
from backend.public.studies.conclusions import levels_of
from backend.public.studies.transcripts import Stored, Study
from backend.results.models import Result

_CPU_PARTS = ("usr", "sys", "softirq")
_OPTIONAL_COLUMNS = (
    Column("direction", "Direction"),
    Column("payload_bytes", "Payload", "{} B".format),
    Column("payload", "Workload"),
    Column("figure", "Throughput"),
    Column("throughput_bps"),
    Column("is_lower_bound"),
    Column("measured_by", "Measured by"),
    Column("packet_rate_pps", "Packet rate", "{:,.0f} packets/s".format),
    *(Column(f"{part}_percent") for part in _CPU_PARTS),
    Column("overhead_bytes"),
    Column("jitter_ms", "Jitter", format_time),
    Column("idle_rtt_ms", "Idle round trip", format_time),
    Column("cipher_speed_bps", "OpenSSL alone", format_rate),
)


class Cell(NamedTuple):
    text: str
    result: Result | None = None
    """Where the figure is the result's main one."""
    notes: Sequence[str] = ()
    is_lower_bound: bool = False
    marks: Sequence[int] = ()
    """The numbers of its caveats."""


class GridRow(NamedTuple):
    label: str
    tunnel: str
    cells: list[tuple[str, Cell | None]]


class Grid(NamedTuple):
    columns: list[str]
    rows: list[GridRow]


@dataclass(frozen=True)
class Caveats:
    shared: list[str]
    numbered: list[str]

    def marks(self, result: Result) -> list[int]:
        return sorted(
            self.numbered.index(each["text"]) + 1 for each in result.caveats if each["text"] in self.numbered
        )


def caveats_of(stored: list[Stored]) -> Caveats:
    texts = [[caveat["text"] for caveat in each.result.caveats] for each in stored]
    every = list(dict.fromkeys(text for own in texts for text in own))
    shared = [text for text in every if all(text in own for own in texts)]
    return Caveats(shared, [text for text in every if text not in shared])


def size_name(result: Result) -> str:
    return f"{result.payload_bytes} B" if result.payload_bytes else "Full size"


def size_and_direction(result: Result) -> str:
    return f"{size_name(result)} {result.direction}"


def mtu_and_offload(result: Result) -> str:
    is_off = any(value is False for value in result.settings.values())
    return f"Link MTU {result.conditions.get('link_mtu')}, offload {'off' if is_off else 'on'}"


def factorial_name(result: Result) -> str:
    device, transport, cipher, compression, payload = levels_of(result)
    words = [
        device.removesuffix("-bridged").upper(),
        transport.upper(),
        "no cipher" if cipher == "none" else "AES-256",
    ]
    return ", ".join(
        [*words, "no LZO" if compression == "none" else "LZO", "video" if payload == "random" else "text"]
    )


def by_series(column_of: Callable[[Result], str], stored: list[Stored], caveats: Caveats) -> Grid:
    columns = list(dict.fromkeys(column_of(each.result) for each in stored))
    if column_of is mtu_and_offload:
        columns.sort(key=lambda name: (name.split(",")[0], name.endswith("off")))
    lines: dict[tuple[str, str], dict[str, Cell]] = {}
    for each in stored:
        lines.setdefault((each.series, each.result.tunnel), {})[column_of(each.result)] = _main(each, caveats)
    return Grid(
        columns,
        [GridRow(*key, [(name, cells.get(name)) for name in columns]) for key, cells in lines.items()],
    )


def factorial(stored: list[Stored], caveats: Caveats) -> Grid:
    columns = ["Throughput", "Overhead", "Jitter", "Idle round trip"]
    lines = []
    for each in sorted(stored, key=_in_the_papers_order):
        result = each.result
        cells = [
            _main(each, caveats),
            _worded(result.overhead_bytes, "{:g} B".format),
            _worded(result.jitter_ms, "{:.1f} ms".format),
            _worded(result.conditions.get("idle_rtt_ms"), "{:.1f} ms".format),
        ]
        lines.append(GridRow(factorial_name(result), result.tunnel, list(zip(columns, cells, strict=True))))
    return Grid(columns, lines)


def beside_openssl(stored: list[Stored], caveats: Caveats) -> Grid:
    columns = ["Through OpenVPN, roughly", "OpenSSL alone, roughly"]
    lines = []
    for each in stored:
        cells = [_main(each, caveats), _worded(each.result.cipher_speed_bps, format_rate)]
        lines.append(GridRow(each.series, each.result.tunnel, list(zip(columns, cells, strict=True))))
    return Grid(columns, lines)


def results_table(study: Study, stored: list[Stored]) -> Table:
    """One row for each result, without the columns that the study has nothing for."""
    rows = [_flat(each) for each in stored]
    columns = [Column("series"), Column("model", "Model"), Column("set_up", "Tunnel")]
    columns += map(Column, ("tunnel", "virtual"))
    columns += [each for each in _OPTIONAL_COLUMNS if any(row.get(each.key) is not None for row in rows)]
    columns += map(Column, ("status", "caveats", "credit", "licence", "id"))
    credit = "; ".join(dict.fromkeys(each.result.credit for each in stored))
    return Table(
        study.slug, columns, rows, f"{credit}. The figures keep their authors' terms, and have caveats."
    )


def _flat(stored: Stored) -> dict[str, object]:
    """All that a column could name."""
    result = stored.result
    own = {
        "series": stored.series,
        "model": str(result.model),
        "set_up": tunnel_label(result.tunnel, result.options, result.settings),
        "figure": THROUGHPUT.text(result) if stored.rate_bps else result.status,
        "is_lower_bound": stored.is_lower_bound,
        "caveats": [each["text"] for each in result.caveats],
    }
    return {**result.conditions, **vars(result), **_router_core(result), **own}


def _in_the_papers_order(stored: Stored) -> tuple[bool, ...]:
    device, transport, cipher, compression, _ = levels_of(stored.result)
    return device == "tun", transport == "tcp", cipher != "none", compression != "none"


def _router_core(result: Result) -> dict[str, float | None]:
    return next(iter(result.load.get("router", {}).get("cores", [])), {})


def _main(stored: Stored, caveats: Caveats) -> Cell:
    result, notes = stored.result, []
    if result.packet_rate_pps is not None:
        notes.append(f"{result.packet_rate_pps:,.0f} packets/s")
    core = _router_core(result)
    if shares := [
        f"{part}\u00a0{share:g}%" for part in _CPU_PARTS if (share := core.get(f"{part}_percent")) is not None
    ]:
        notes.append(", ".join(shares))
    notes += [f"{name[-3:].upper()} off" for name, value in result.settings.items() if value is False]
    text = "unknown" if result.throughput_bps is None else format_rate(result.throughput_bps)
    return Cell(text, result, notes, stored.is_lower_bound, caveats.marks(result))


def _worded(value: float | None, word: Callable[[float], str]) -> Cell | None:
    return None if value is None else Cell(word(value))
