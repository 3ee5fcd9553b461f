"""Measurements beside a case's trials, which explain its figure."""

from backend.bench.errors import Unsupported
from backend.bench.measure import generators
from backend.bench.measure.requirements import needs_to_time
from backend.bench.plans import Traffic
from backend.bench.plans.settings import OFFLOADS
from backend.bench.readers.openssl import read_cipher_speed_bps
from backend.bench.results.reports import Result
from backend.bench.units import format_rate
from workers.engine import shell
from workers.engine.rig import Rig
from workers.engine.setup import OpenPath, set_offloads
from workers.engine.trial import run_trial

# Of the baseline or the link. A saturated CPU explains a low figure, unless it is very low indeed.
COLLAPSE_SHARE = 0.2
BUSY_COLLAPSE_SHARE = 0.02
RECOVERY_FACTOR = 3
RETEST_S = 3


async def measure_cipher_speed(rig: Rig, cipher: str) -> float:
    """May raise Unsupported or StepFailed."""
    rig.require_needs({"router": needs_to_time(cipher)})
    output = await rig.devices["router"].run(shell.line(generators.cipher_speed(cipher, rig.facts["router"])))
    speed_bps = read_cipher_speed_bps(output.stdout)
    if not speed_bps:
        raise Unsupported(f"The router's OpenSSL cannot time {cipher}.")
    return speed_bps


def has_collapsed(result: Result, baseline: Result | None) -> bool:
    references = [result.conditions.link_speed_bps, baseline.throughput_bps if baseline else None]
    reference_bps = min(filter(None, references), default=0)
    if (
        result.traffic != "tcp"
        or result.simultaneous
        or not result.throughput_bps
        or result.bottleneck == "link"
    ):
        return False
    share = BUSY_COLLAPSE_SHARE if result.bottleneck else COLLAPSE_SHARE
    return result.throughput_bps < share * reference_bps


async def retest_without_offloads(open_path: OpenPath, traffic: Traffic, collapsed_bps: float) -> str | None:
    """The caveat, if that cures it. Afterwards the offloads are as they were, and the path must be set up anew."""
    rig, path = open_path.rig, open_path.path
    all_off = dict.fromkeys(OFFLOADS, False)
    rig.note("That is far below what was expected. Trying once with offloads off.")
    async with rig.changes_undone():
        if not await set_offloads(rig, path, {"link": all_off, "tunnel": all_off}):
            return None
        (outcome,) = await run_trial(open_path, [traffic], RETEST_S, 1)
    cured_bps = outcome.trial.throughput_bps or 0
    if cured_bps < RECOVERY_FACTOR * collapsed_bps:
        return None
    return (
        f"Offloads make this collapse: with TSO, GSO and GRO off on the link and the tunnel, it carried "
        f"{format_rate(cured_bps)}. Vary those settings in a plan to find which one it is."
    )
