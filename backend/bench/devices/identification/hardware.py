"""Which model a device is."""

import re

from backend.bench.devices.facts import Model
from backend.bench.devices.identification.network import read_speed_bps
from backend.bench.devices.identification.sections import Sections, label, number

_TWO_WORD_VENDORS = (
    "Raspberry Pi",
    "PC Engines",
    "Western Digital",
    "ALFA Network",
    "innotek GmbH",
    "Banana Pi",
)
_REVISION = re.compile(r"(?i)\s+\(?(v\d[\d.]*|rev\.? ?[A-Z]?\d[\w.]*)\)?$")
_DMI_FILLER = re.compile(
    r"(?i)to be filled by o\.e\.m\.|default string|system (manufacturer|product name)|not specified"
)
_HYPERVISORS = re.compile(
    r"(?i)\b(qemu|virtualbox|vmware|kvm|xen|bochs|parallels|virtual machine|dummy-virt)\b"
)
_CHIP_VENDORS = {
    "allwinner": "Allwinner",
    "amlogic": "Amlogic",
    "brcm": "Broadcom",
    "fsl": "NXP",
    "marvell": "Marvell",
    "mediatek": "MediaTek",
    "qcom": "Qualcomm",
    "rockchip": "Rockchip",
}
# Part numbers of implementer 0x41, Arm itself.
_ARM_CORES = {
    "0xc07": "Cortex-A7",
    "0xc09": "Cortex-A9",
    "0xc0f": "Cortex-A15",
    "0xd03": "Cortex-A53",
    "0xd05": "Cortex-A55",
    "0xd07": "Cortex-A57",
    "0xd08": "Cortex-A72",
    "0xd09": "Cortex-A73",
    "0xd0b": "Cortex-A76",
}
UNNAMED = "Unnamed"
"""Begins the name of a device that gives none."""


def read_model(sections: Sections) -> Model:
    soc, cpu = _read_soc(sections), _read_cpu(sections)
    vendor, name, revision = _read_name(sections)
    cores = number(sections["cores"], 2**20) or len(re.findall(r"^processor", sections["cpuinfo"], re.M))
    ram_kib = number(sections.field("meminfo", "MemTotal"))
    return Model(
        vendor=vendor,
        name=name or label(f"{UNNAMED} {soc or cpu or 'device'}") or "",
        revision=revision,
        board_name=sections.json("board", "board_name")
        or label(sections["sysinfo_board"])
        or sections.json("board_json", "model", "id")
        or next(iter(_compatible(sections)), None),
        soc=soc,
        cpu=cpu,
        architecture=_read_architecture(sections),
        cores=cores or None,
        # Not cpuinfo's: BogoMIPS is no clock rate, and `cpu MHz` changes from moment to moment.
        clock_mhz=(number(sections["clock_khz"], 10**8) or 0) // 1000 or None,
        ram_bytes=ram_kib * 1024 if ram_kib else None,
        port_speed_bps=max(filter(None, map(read_speed_bps, sections["port_speeds"].split())), default=None),
    )


def is_virtual(sections: Sections) -> bool:
    names = [_product(sections), sections["dmi_vendor"], _read_cpu(sections), sections["tree_compatible"]]
    return (
        bool(sections["namespace"])
        or bool(re.search(r"^flags[ \t]*:.*\bhypervisor\b", sections["cpuinfo"], re.MULTILINE))
        or any(_HYPERVISORS.search(name or "") for name in names)
    )


def _product(sections: Sections) -> str | None:
    candidates = [
        sections.json("board", "model"),
        sections["sysinfo_model"],
        sections.json("board_json", "model", "name"),
        sections["dd_board"],
        sections["tree_model"],
        f"{sections['dmi_vendor']} {sections['dmi_product']}",
        sections.field("cpuinfo", "machine"),
    ]
    named = (label(_DMI_FILLER.sub("", each or "")) for each in candidates)
    return next((each for each in named if each and each.lower() != "unknown"), None)


def _read_name(sections: Sections) -> tuple[str | None, str | None, str | None]:
    product = _product(sections)
    return split_name(product, label(sections["dmi_vendor"])) if product else (None, None, None)


def split_name(product: str, known_vendor: str | None = None) -> tuple[str | None, str, str | None]:
    """Vendor, name and revision."""
    revision = _REVISION.search(product)
    product = product[: revision.start()] if revision else product
    known = [known_vendor, *_TWO_WORD_VENDORS]
    vendor = next((each for each in known if each and product.startswith(f"{each} ")), product.split()[0])
    name = product.removeprefix(vendor).strip()
    return (vendor if name else None), name or product, (revision[1] if revision else None)


def _compatible(sections: Sections) -> list[str]:
    """From the board to the SoC."""
    return [text for each in sections["tree_compatible"].split("\0") if (text := label(each))]


def _read_soc(sections: Sections) -> str | None:
    system = sections.json("board", "system")
    # Only MIPS names its SoC in `system`; ARM gives "ARMv8 Processor rev 4" there, and x86 its CPU.
    chip = sections.field("cpuinfo", "system type")
    if not chip and _read_architecture(sections) in ("x86_64", "i686", "i586"):
        return _read_cpu(sections)
    if not chip and len(compatible := _compatible(sections)) > 1:
        # Some end with a whole family, such as marvell,armada-370-xp; that still tells SoCs apart.
        maker, _, part = compatible[-1].rpartition(",")
        return label(f"{_CHIP_VENDORS.get(maker, maker)} {part.upper()}")
    chip = chip or sections.field("cpuinfo", "Hardware") or system
    if not chip or re.match(r"ARMv\d|Generic DT", chip):
        return None
    return label(re.sub(r" (ver|rev|eco)[ :].*| \((Flattened )?Device Tree\)", "", chip))


def _read_cpu(sections: Sections) -> str | None:
    if sections.field("cpuinfo", "CPU implementer") == "0x41":
        parts = re.findall(r"^CPU part[ \t]*: (\w+)", sections["cpuinfo"], re.MULTILINE)
        if cores := [_ARM_CORES[part] for part in dict.fromkeys(parts) if part in _ARM_CORES]:
            return " and ".join(cores)
    named = sections.field("cpuinfo", "cpu model") or sections.field("cpuinfo", "model name")
    return named or sections.json("board", "system")


def _read_architecture(sections: Sections) -> str | None:
    """As `uname -m` has it."""
    if machine := label(sections["machine"]):
        return machine
    if sections.field("cpuinfo", "isa") and sections.field("cpuinfo", "cpu model"):
        return "mips"
    if re.search(r"^flags[ \t]*:.*\blm\b", sections["cpuinfo"], re.MULTILINE):
        return "x86_64"
    return {"7": "armv7l", "8": "aarch64"}.get(sections.field("cpuinfo", "CPU architecture") or "")
