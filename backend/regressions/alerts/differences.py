"""What else differs between the two results of a finding."""

from dataclasses import dataclass
from typing import NamedTuple

from backend.common.formatting import format_percent
from backend.inventory.models import Image
from backend.public.compare.confounders import conditions_of
from backend.public.compare.figures import mean_share
from backend.results.models import Result

# These are named even where they did not change, since people will ask.
_USUAL_SUSPECTS = {
    "Router's kernel": "kernel",
    "Router's link offloads": "offloads",
    "Flow offloading": "flow offloading",
    "Packet steering": "packet steering",
    "Router's governor": "governor",
}
_CPU_PARTS = {"usr": "User", "sys": "System", "softirq": "Softirq", "busy": "Busy"}


class Pair(NamedTuple):
    name: str
    before: str
    after: str


@dataclass(frozen=True)
class Differences:
    between: str
    """While bisecting goes on, the results may be of builds further apart than those that the regression names."""
    conditions: list[Pair]
    packages: list[Pair]
    cpu: list[Pair]
    """The router's profile, as shares of all its cores."""
    same: list[str]
    unrecorded: list[str]


def differences(before: Result, after: Result) -> Differences:
    old, new = _conditions(before), _conditions(after)
    # A failed case records less, and what it lacks has not changed.
    recorded = [name for name in old if name in new and name != "Firmware"]
    conditions = [Pair(name, old[name], new[name]) for name in recorded if old[name] != new[name]]
    same = [word for name, word in _USUAL_SUSPECTS.items() if name in recorded and old[name] == new[name]]
    unrecorded = [word for name, word in _USUAL_SUSPECTS.items() if name not in recorded]
    packages, cpu = _packages(before, after), _cpu(before, after)
    if not packages:
        (unrecorded if packages is None else same).append("package versions")
    between = " and ".join(f"{each.firmware.version} {each.firmware.revision}" for each in (before, after))
    return Differences(
        between, conditions, packages or [], cpu, same, unrecorded + ["CPU profile"] * (not cpu)
    )


def _conditions(result: Result) -> dict[str, str]:
    kernel = result.firmware.kernel
    return conditions_of(result) | ({"Router's kernel": kernel} if kernel else {})


def _packages(*results: Result) -> list[Pair] | None:
    hashes = [each.firmware.image_sha256 for each in results]
    baked = dict(Image.objects.filter(sha256__in=hashes).values_list("sha256", "packages"))
    old, new = (each.firmware.packages or baked.get(each.firmware.image_sha256) for each in results)
    if not (old and new):
        return None
    pairs = (Pair(name, old.get(name, "absent"), new.get(name, "absent")) for name in sorted({*old, *new}))
    return [each for each in pairs if each.before != each.after]


def _cpu(*results: Result) -> list[Pair]:
    sides = [each.load.get("router", {}).get("cores") for each in results]
    if not all(sides):
        return []
    shares = {name: [mean_share(cores, part) for cores in sides] for part, name in _CPU_PARTS.items()}
    shares["Busiest core"] = [max(core["busy_percent"] for core in cores) for cores in sides]
    return [
        Pair(name, format_percent(round(old, 1)), format_percent(round(new, 1)))
        for name, (old, new) in shares.items()
        if old is not None and new is not None
    ]
