"""Runs the virtual lab beside the site, until SIGTERM. It exits on a failure, to be started again."""

import argparse
import logging
import os
import signal
import sys
import time
from pathlib import Path
from types import FrameType
from typing import NoReturn

import django

from backend.bench.errors import UserError
from backend.common.installation import paths
from workers.virtual_lab.dco import compiled_module
from workers.virtual_lab.guests import VirtualLab
from workers.virtual_lab.image import ensure_image
from workers.virtual_lab.relay import own_ip, relayed
from workers.virtual_lab.wiring import SSH_ADDRESS

WATCH_INTERVAL_S = 0.5
# Of the progress bar. Booting takes the rest.
BUILD_PERCENT = 80

logger = logging.getLogger(__name__)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--link-speed-bps", type=int)
    parser.add_argument("--address", default=SSH_ADDRESS)
    parser.add_argument("--router-image", type=Path)
    options = parser.parse_args()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, _stop)
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "backend.config.settings")
    django.setup()
    # These need Django to be set up.
    from backend.inventory.services.keys import lab_public_key
    from workers.virtual_lab.registration import State, StatusBoard, first_install, register

    board = StatusBoard()
    try:
        own_ip(options.address)  # a mistake should not wait for the build and the boot
        board.show(State.BUILDING, "Looking for the image", 0)
        image = ensure_image(lambda step, done: board.show(State.BUILDING, step, int(done * BUILD_PERCENT)))
        board.show(State.BOOTING, "Booting the guests", BUILD_PERCENT)
        lab = VirtualLab(
            image,
            paths.home() / "lab",
            lab_public_key(),
            link_speed_bps=options.link_speed_bps,
            router_image=options.router_image,
            dco_module=compiled_module(image),
        )
        with lab, relayed(lab.testbed, options.address) as testbed:
            job = register(testbed, first_install(lab.testbed) if options.router_image else None)
            board.show(State.READY, f"Ready. {job} is queued, for a first look." if job else "Ready", 100)
            while lab.alive():
                time.sleep(WATCH_INTERVAL_S)
                board.keep_up()
            board.show(State.FAILED, f"A guest has stopped. Its console log is in {paths.home() / 'lab'}.", 0)
    except SystemExit:
        board.show(State.STOPPED, "Stopped", 0)
        return 0
    except UserError as error:
        board.show(State.FAILED, str(error), 0)
    except Exception:
        logger.exception("The virtual lab failed")
        board.show(State.FAILED, "An unexpected error stopped it. The lab's log has the details.", 0)
    return 1


def _stop(number: int, _frame: FrameType | None) -> NoReturn:
    # Raised, so that a build or a boot stops too. A second signal must not cut the cleaning short.
    signal.signal(number, signal.SIG_IGN)
    raise SystemExit


if __name__ == "__main__":
    sys.exit(main())
