"""The made-up routers and builds of a generated site. The names and speeds describe no real product."""

import random
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from backend.bench.devices import facts

MODELS = 2000
FIRST_DAY, LAST_DAY = datetime(2020, 3, 1, tzinfo=UTC), datetime(2025, 12, 1, tzinfo=UTC)
DAYS = (LAST_DAY - FIRST_DAY).days


class Chip(NamedTuple):
    soc: str | None
    cpu: str
    architecture: str
    target: str
    cores: int
    clock_mhz: int
    port_mbps: int
    wireguard_mbps: int


# The commonest first.
CHIPS = [
    Chip("MT7621", "MIPS 1004Kc", "mipsel_24kc", "ramips/mt7621", 2, 880, 1000, 180),
    Chip("MT7981", "Cortex-A53", "aarch64_cortex-a53", "mediatek/filogic", 2, 1300, 1000, 390),
    Chip("QCA9563", "MIPS 74Kc", "mips_24kc", "ath79/generic", 1, 775, 1000, 65),
    Chip("IPQ4019", "Cortex-A7", "arm_cortex-a7_neon-vfpv4", "ipq40xx/generic", 4, 717, 1000, 280),
    Chip("MT7986", "Cortex-A53", "aarch64_cortex-a53", "mediatek/filogic", 4, 2000, 2500, 850),
    Chip("MT7628", "MIPS 24KEc", "mipsel_24kc", "ramips/mt76x8", 1, 580, 100, 45),
    Chip("IPQ8074", "Cortex-A53", "aarch64_cortex-a53", "qualcommax/ipq807x", 4, 2200, 1000, 800),
    Chip("AR9344", "MIPS 74Kc", "mips_24kc", "ath79/generic", 1, 560, 1000, 48),
    Chip("MT7622", "Cortex-A53", "aarch64_cortex-a53", "mediatek/mt7622", 2, 1350, 1000, 400),
    Chip("N100", "Intel N100", "x86_64", "x86/64", 4, 3400, 2500, 4200),
    Chip("RK3568", "Cortex-A55", "aarch64_generic", "rockchip/armv8", 4, 2000, 2500, 900),
    Chip("QCA9533", "MIPS 24Kc", "mips_24kc", "ath79/generic", 1, 650, 100, 40),
    Chip("IPQ8065", "Krait 300", "arm_cortex-a15_neon-vfpv4", "ipq806x/generic", 2, 1700, 1000, 430),
    Chip("BCM2711", "Cortex-A72", "aarch64_cortex-a72", "bcm27xx/bcm2711", 4, 1500, 1000, 880),
    Chip("88F6820", "Cortex-A9", "arm_cortex-a9_vfpv3-d16", "mvebu/cortexa9", 2, 1600, 1000, 600),
    Chip("MT7620", "MIPS 24KEc", "mipsel_24kc", "ramips/mt7620", 1, 580, 100, 42),
]
VIRTUAL_CHIP = Chip(None, "QEMU Virtual CPU", "x86_64", "x86/64", 2, 2400, 10_000, 1500)
VENDORS = [
    first + last for first in ("Ac", "Bor", "Cal", "Dun", "El", "Fen") for last in ("net", "ix", "ora")
]
FAMILIES = ["Falcon", "Harbor", "Meadow", "Nimbus", "Orbit", "Pebble", "Quartz", "Ridge", "Summit", "Tundra"]
# A series, its kernel, and the day of its first release, counted from FIRST_DAY.
SERIES = [
    ("19.07", "4.14", -60),
    ("21.02", "5.4", 550),
    ("22.03", "5.10", 920),
    ("23.05", "5.15", 1320),
    ("24.10", "6.6", 1800),
]
DAYS_BETWEEN_RELEASES = 75


class Router(NamedTuple):
    facts: facts.Model
    chip: Chip
    virtual: bool
    first_day: int
    wireguard_bps: float


def zipf(count):
    """Weights by which the n-th is drawn 1/n as often as the first."""
    return [1 / rank for rank in range(1, count + 1)]


def routers(seed):
    """The most measured first."""
    draw = random.Random(f"{seed} routers")
    numbers = draw.sample(range(100, 10_000), MODELS)
    return [_router(draw, number, virtual=rank % 100 == 40) for rank, number in enumerate(numbers)]


def _router(draw, number, *, virtual):
    chip = VIRTUAL_CHIP if virtual else draw.choices(CHIPS, zipf(len(CHIPS)))[0]
    vendor, family = draw.choices(VENDORS, zipf(len(VENDORS)))[0], draw.choice(FAMILIES)
    model = facts.Model(
        vendor=vendor,
        name=f"{family} {draw.choice(['AX', 'AC', 'R', 'N'])}{number}",
        revision=draw.choice([None, None, "v1", "v2", "v3"]),
        board_name=f"{vendor},{family}-{number}".lower(),
        soc=chip.soc,
        cpu=chip.cpu,
        architecture=chip.architecture,
        cores=chip.cores,
        clock_mhz=chip.clock_mhz,
        ram_bytes=2**26 * chip.cores * draw.choice([1, 2, 4]),
        port_speed_bps=chip.port_mbps * 10**6,
    )
    first_day = max(0, draw.randrange(-DAYS, DAYS - 400))
    return Router(model, chip, virtual, first_day, chip.wireguard_mbps * 1e6 * draw.lognormvariate(0, 0.1))


def build_in_use(draw, day, *, snapshot_share):
    """A distribution, version, revision and kernel. Most people run the newest series, and some lag behind."""
    released = [each for each in SERIES if each[2] <= day]
    if draw.random() < snapshot_share:
        return "OpenWrt", "SNAPSHOT", f"r{12_000 + day // 7 * 60}", f"{released[-1][1]}.{day // 7 % 200}"
    series, kernel, first_day = released[max(0, len(released) - 1 - int(draw.expovariate(1.6)))]
    point = min(7, (day - first_day) // DAYS_BETWEEN_RELEASES)
    distribution = "ImmortalWrt" if draw.random() < 0.03 else "OpenWrt"
    return (
        distribution,
        f"{series}.{point}",
        f"r{12_000 + first_day * 8 + point}",
        f"{kernel}.{40 + 20 * point}",
    )


def moment(day, seconds):
    return FIRST_DAY + timedelta(days=day, seconds=seconds)
