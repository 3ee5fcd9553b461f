"""Results, in the form that ranking takes."""

from collections.abc import Iterable
from functools import lru_cache

from backend.bench.results.categories import Category
from backend.bench.results.standings import Vote
from backend.public.compare.figures import Sample
from backend.public.compare.fitness import fitness_of
from backend.public.leaderboard.facets import CONDITIONS
from backend.public.leaderboard.figures import Board, Entry


def entries_of(samples: Iterable[Sample]) -> list[Entry]:
    """Of those that have a figure to be ranked by."""
    return [entry for each in samples if (entry := _entry(each)).votes]


@lru_cache(maxsize=8192)
def board_of(category: str, virtual: bool, tuned: bool, offered_bps: float | None) -> Board:
    key = Category.from_key(category)
    return Board(key, virtual, tuned, float(offered_bps) if offered_bps and key.traffic == "udp" else None)


def _entry(sample: Sample) -> Entry:
    of, fitness = sample.circumstances, fitness_of(sample.setup)
    board = board_of(of.category, of.virtual, of.tuned, of.conditions.get("offered_bps"))
    filtered = (sample.firmware_series, sample.origin, of.payload_bytes, *map(of.conditions.get, CONDITIONS))
    abilities = (each or None for each in (fitness.crosses_nat, fitness.carries_ipv6, fitness.is_layer_2))
    votes: dict[str, Vote] = {name: vote for name, vote in sample.votes.items() if name in board.metrics}
    return Entry(sample, board, votes, (*filtered, *abilities))
