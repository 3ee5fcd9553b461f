"""What the owner asked for. All of it is checked before any device is touched."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from backend.bench.errors import UserError
from backend.bench.openwrt import fwtool
from backend.bench.tunnels import BASELINE, tunnels
from workers.engine.flash.records import ImageFile


@dataclass(frozen=True)
class Request:
    tunnels: list[str]
    """Without the baseline."""
    duration_s: int
    installs: bool = False
    image: ImageFile | None = None


def choose_tunnels(listed: str | None) -> list[str]:
    names = list(tunnels()) if listed is None else [each.strip() for each in listed.lower().split(",")]
    if unknown := [name for name in names if name not in tunnels()]:
        raise UserError(f"There is no tunnel {unknown[0]!r}. Choose from: {', '.join(tunnels())}.")
    return [name for name in dict.fromkeys(names) if name != BASELINE]


def load_image(path: Path, *, revision: str | None, target: str | None) -> ImageFile:
    """What the file says of itself counts over what was typed."""
    if not path.is_file():
        raise UserError(f"The image {path} is not a regular file.")
    content = path.read_bytes()
    said = fwtool.read_metadata(content[-fwtool.TAIL_BYTES :])
    revision, target = said.revision or revision, said.target or target
    if not (revision and target):
        raise UserError(
            f"{path} does not give its revision and target. If you are sure that it is a sysupgrade image, "
            "give --image-revision, from the build's version.buildinfo, and --image-target."
        )
    return ImageFile(
        path=path,
        sha256=hashlib.sha256(content).hexdigest(),
        revision=revision,
        target=target,
        board_names=said.board_names,
        file_name=path.name,
    )
