"""The demo's made-up snapshots, and the plan that measures them."""

from dataclasses import dataclass

from backend.bench.openwrt.versions import MAIN_SNAPSHOT
from backend.bench.plans import Plan
from workers.virtual_lab.download_server import LocalDownloads
from workers.virtual_lab.firmware import make_image

# Well within what an emulated guest can encrypt, so that the host's load hardly shows in the rates.
LINK_SPEED_BPS = 2_000_000
LIMIT_BPS = 1_000_000

PLAN = Plan.model_validate(
    {
        "name": "demo",
        "description": "WireGuard against no tunnel, as briefly as will do on a shaped link.",
        "topology": "endpoint",
        "tunnels": ["none", "wireguard"],
        "traffic": [{"kind": "tcp", "direction": "upload"}],
        "repeats": 3,
        "duration_s": 3,
        "warmup_s": 1,
    }
)


@dataclass(frozen=True)
class Snapshot:
    revision: str
    wireguard_version: str
    limit_bps: int | None = None

    @property
    def image(self) -> bytes:
        packages = {"kmod-wireguard": self.wireguard_version}
        return make_image(MAIN_SNAPSHOT, self.revision, limit_bps=self.limit_bps, packages=packages)

    def publish(self, downloads: LocalDownloads) -> None:
        downloads.publish(MAIN_SNAPSHOT, self.revision, self.image)


BASELINE = Snapshot("r101", "1.0-1")
UNCHANGED = Snapshot("r102", "1.0-1")
CULPRIT = Snapshot("r104", "1.1-1", LIMIT_BPS)
IN_ONE_DAY = (Snapshot("r103", "1.0-1"), CULPRIT, Snapshot("r105", "1.1-1", LIMIT_BPS))
FIX = Snapshot("r106", "1.1-2")
