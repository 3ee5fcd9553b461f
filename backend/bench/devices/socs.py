"""One key for the ways in which a SoC is spelt."""

import re

# Clocks, chip revisions and core counts, as /proc/cpuinfo and ubus add them.
_REMARKS = re.compile(
    r"\([^()]*\)|\b(?:ver|eco|rev)\b[ :.]*\w+|[\d.]+ ?[gm]hz\b|\b\w+-core\b|\b\d+th gen\b|\bw(?:ith|/) .*"
)
# What follows these families' digits names a package or a speed grade of the same cores.
_ROUTER_PART = re.compile(r"\b(mt|rt|ar|qca|ipq|bcm|rk|rtl|rtd|an|en|cn|msm|vrx|88f)[ -]?(\d{3,5})(?![\dx])")
_OTHER_WORDS = {
    *("intel", "amd", "core", "celeron", "pentium", "atom", "xeon", "cpu", "processor", "soc"),
    *("mediatek", "qualcomm", "atheros", "broadcom", "rockchip", "allwinner", "amlogic", "marvell"),
}
# ARM kernels give the instruction set in place of the chip.
_NO_CHIP = re.compile(r"(?:armv\d\w*|aarch64|x8664|mips\w*|unknown|generic)?")


def soc_key(soc: str | None) -> str | None:
    """`mt7621` for `MT7621AT` and for `MediaTek MT7621 ver:1 eco:3`. None if no chip is named."""
    text = (soc or "").casefold()
    if part := _ROUTER_PART.search(text):
        return part[1] + part[2]
    words = re.findall(r"[^\W_]+", _REMARKS.sub(" ", text))
    key = "".join(word for word in words if word not in _OTHER_WORDS)
    return None if _NO_CHIP.fullmatch(key) else key
