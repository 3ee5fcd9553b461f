"""JSON as tools print it: amid other text, not always valid, and with no type to be trusted."""

import json
import re
from collections.abc import Iterator
from functools import cache
from itertools import chain, pairwise
from typing import Any, Literal, NamedTuple

from backend.bench.devices.sections import label
from backend.bench.readers import readers
from backend.bench.readers.contract import JsonObject, Reader
from backend.bench.uploads import limits

_BOARD_START = r'"(?:kernel|board_name|hostname)"\s*+:\s*+"'
_NOT_A_NUMBER = re.compile(r"(:\s*+)(-?)(?:nan|inf)\b")


Kind = Literal["text", "document", "event", "board"]


class Piece(NamedTuple):
    kind: Kind
    reader: Reader | None
    """Whose document or event it is."""
    text: str
    value: dict[str, Any] | None = None

    @property
    def json(self) -> JsonObject:
        return JsonObject(self.text, self.value)


def pieces(text: str) -> Iterator[Piece]:
    """All of the text, cut into the JSON objects that a reader knows, board JSON, and what lies between them."""
    pattern, kinds = _starts()
    starts = ((match.start(), match.lastindex) for match in pattern.finditer(text) if match.lastindex)
    streamed = 0
    for (start, group), (end, _) in pairwise(chain([(0, 0)], starts, [(len(text), 0)])):
        limits.check_time()
        kind, reader = kinds[group]
        if kind == "event":
            # A stream's events are kept until its end.
            streamed += limits.count_values(text[start:end])
            limits.check_values(streamed, limits.TOOL_VALUES)
        if kind != "text":
            value, length = decode_object(text[start:end])
            yield Piece(kind, reader, text[start : start + length], value)
            start += length
        if start < end:
            yield Piece("text", None, text[start:end])


@cache
def _starts() -> tuple[re.Pattern[str], list[tuple[Kind, Reader | None]]]:
    """One pattern for them all, and what each of its groups starts. It steps over the start of a nested copy."""
    kinds: dict[str | None, tuple[Kind, Reader | None]] = {_BOARD_START: ("board", None)}
    for reader in readers():
        kinds |= {reader.json_start: ("document", reader), reader.event_start: ("event", reader)}
    kinds.pop(None, None)
    groups = "|".join(f"({each})" for each in kinds)
    copies = "".join(rf'|"{name}"\s*+:\s*+\{{' for reader in readers() for name in reader.nested_copies)
    return re.compile(rf"\{{\s*+(?:{groups}){copies}"), [("text", None), *kinds.values()]


def decode_object(text: str) -> tuple[dict[str, Any] | None, int]:
    """The object that the text begins with, and how far it could be read."""
    if len(text) > limits.TOOL_VALUES:
        limits.check_values(limits.count_values(text), limits.TOOL_VALUES)
    # Each replacement is as long as what it replaces.
    text = _NOT_A_NUMBER.sub(lambda match: match[1] + ("null" if match[2] else "NaN"), text)
    try:
        return _DECODER.raw_decode(text)
    except json.JSONDecodeError as error:
        return None, error.pos
    except ValueError:
        return None, len(text)


def _keep_both_directions(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """iperf3 3.7 to 3.10 writes the totals of `--bidir` twice under one name, the forward ones first."""
    value: dict[str, Any] = {}
    for key, each in pairs:
        value[f"{key}_bidir_reverse" if key in value and key.startswith("sum") else key] = each
    return value


_DECODER = json.JSONDecoder(object_pairs_hook=_keep_both_directions)


def at(value: object, *keys: str | int) -> object:
    for key in keys:
        if isinstance(key, int):
            value = value[key] if isinstance(value, list) and -len(value) <= key < len(value) else None
        else:
            value = value.get(key) if isinstance(value, dict) else None
    return value


def amount(document: object, *keys: str | int) -> float | None:
    value = at(document, *keys)
    return value if isinstance(value, int | float) and type(value) is not bool and 0 <= value < 1e18 else None


def count(document: object, *keys: str | int) -> int | None:
    value = amount(document, *keys)
    return None if value is None else int(value)


def words(document: object, *keys: str | int) -> str | None:
    value = at(document, *keys)
    return label(value) if isinstance(value, str) else None
