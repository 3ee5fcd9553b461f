"""OpenVPN's kernel module for the guests. Debian has only its source, so it is compiled when first wanted."""

import platform
import re
import tempfile
from pathlib import Path

from backend.bench.errors import UserError
from workers.virtual_lab import build
from workers.virtual_lab.build import Image, Progress

_SOURCE_PACKAGE = "openvpn-dco-dkms"
# Each with a file that shows it to be installed. The kernel's own build tools need libelf.
_TOOLS = {"gcc": "bin/gcc", "make": "bin/make", "libelf1": "lib/*/libelf.so.1"}


def missing_packages() -> list[str]:
    return [package for package, pattern in _TOOLS.items() if not any(Path("/usr").glob(pattern))]


def compiled_module(image: Image) -> Path | None:
    return image.dco_module if image.dco_module.exists() else None


def ensure_module(image: Image, progress: Progress) -> Path:
    if compiled := compiled_module(image):
        return compiled
    if platform.machine() != "x86_64":
        raise UserError("The virtual lab can compile OpenVPN's DCO module only on an x86-64 machine.")
    try:
        with tempfile.TemporaryDirectory(prefix="dco-", dir=image.directory) as workspace:
            _compile(image, Path(workspace), progress).rename(image.dco_module)
    except OSError as error:
        raise UserError(f"OpenVPN's DCO module could not be built in {image.directory}: {error}.") from error
    return image.dco_module


def _compile(image: Image, workspace: Path, progress: Progress) -> Path:
    root, log = workspace / "root", workspace / "step.log"
    headers_package = f"linux-headers-{image.kernel_release}"
    progress("Downloading the source of OpenVPN's DCO module", 0.0)
    cure = f"If Debian no longer has {headers_package}, delete {image.directory} to get a newer kernel."
    build.unpack_packages([headers_package, _SOURCE_PACKAGE], root, log, cure)

    progress("Compiling OpenVPN's DCO module", 0.5)
    (source,) = root.glob("usr/src/ovpn-dco-*")
    headers = root / "usr/src" / headers_package
    # Debian's Makefile names the shared headers by the path that they have when installed.
    makefile = headers / "Makefile"
    makefile.write_text(re.sub(r"(?<= )/usr/src/", f"{root}/usr/src/", makefile.read_text()))
    make = ["make", "-j2", "-C", str(source), f"KERNEL_SRC={headers}", "REVISION=lab", "CC=gcc"]
    # Type information for BPF would need one more tool.
    build.run_step([*make, "CONFIG_DEBUG_INFO_BTF_MODULES="], log, "Check that gcc and make work.")
    return next(source.rglob(image.dco_module.name))
