"""Which tunnels a probed device is equipped for."""

from dataclasses import dataclass

from backend.bench import needs
from backend.bench.facts import Facts
from backend.bench.tunnels import all_needs, tunnels


@dataclass(frozen=True)
class Readiness:
    tunnel: str | None
    """None stands for what every benchmark needs."""
    missing: list[str]
    command: str | None


def readiness(facts: Facts) -> list[Readiness]:
    wanted: dict[str | None, tuple[needs.Need, ...]] = {None: needs.COMMON}
    wanted.update({name: tunnel.needs for name, tunnel in tunnels().items() if tunnel.needs})
    return [_readiness(tunnel, each, facts) for tunnel, each in wanted.items()]


def _readiness(tunnel: str | None, wanted: tuple[needs.Need, ...], facts: Facts) -> Readiness:
    missing = [need for need in wanted if not needs.is_met(need, facts)]
    packages = needs.packages_for(missing, facts)
    return Readiness(
        tunnel=tunnel,
        missing=[need.name if isinstance(need, needs.Program) else f"module {need.name}" for need in missing],
        command=needs.install_command(packages, facts.package_manager)
        if packages and facts.package_manager
        else None,
    )


def missing_packages(facts: Facts) -> list[str]:
    return needs.packages_for([need for need in all_needs() if not needs.is_met(need, facts)], facts)
