"""How to measure a result again: as a plan, and by hand. What cannot be generated is said, never guessed silently."""

from dataclasses import dataclass

import yaml

from backend.bench.errors import Unsupported, UserError
from backend.bench.results.reports import Result
from backend.bench.results.reproduction.commands import Block, commands_for
from backend.bench.results.reproduction.plan import plan_for


@dataclass(frozen=True)
class Reproduction:
    plan_yaml: str | None
    blocks: list[Block]
    gaps: list[str]
    """What the result does not record, and what was assumed or left out because of it."""


def reproduce(result: Result) -> Reproduction:
    gaps: list[str] = []
    try:
        plan, document = plan_for(result, gaps)
    except UserError as error:
        return Reproduction(None, [], [str(error)])
    plan_yaml = yaml.safe_dump(document, sort_keys=False, default_flow_style=None) if document else None
    try:
        blocks = commands_for(result, plan, gaps, with_traffic=bool(document))
    except (Unsupported, UserError) as error:
        blocks = []
        gaps.append(f"No commands can be generated for the software that it ran on. {error}")
    return Reproduction(plan_yaml, blocks, gaps)
