"""Gives the demo a site, a lab and a download server of its own."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from backend.bench.errors import UserError
from backend.common.installation import paths
from workers.ops.launcher import up
from workers.ops.launcher.installation import HomeInUse, Installation
from workers.ops.launcher.supervisor import StopRequested, Supervisor
from workers.ops.launcher.terminal import say

# Any other setting may name a real installation's database, mail server or address.
_KEPT_SETTINGS = ("TUNNELBENCH_CACHE", "TUNNELBENCH_DEBIAN_MIRROR")


def run(port: int) -> None:
    installation = Installation(paths.cache() / "demo")
    _forget_settings(installation.home)
    try:
        with suppress(StopRequested), installation.claim("demo") as supervisor:
            _empty(installation)
            _serve(installation, supervisor, port)
    except HomeInUse as error:
        raise UserError(f"A demo is running already (process {error.pid}). Stop it first.") from None


def _serve(installation: Installation, supervisor: Supervisor, port: int) -> None:
    # Imported here, as --help can do without them.
    import django

    from workers.virtual_lab.download_server import LocalDownloads

    with LocalDownloads() as downloads:
        keys = downloads.write_key(installation.home / "usign-keys").parent
        os.environ.update(
            TUNNELBENCH_DOWNLOAD_URL=downloads.url,
            TUNNELBENCH_USIGN_KEYS=str(keys),
            TUNNELBENCH_WATCH_INTERVAL_S="2",
            TUNNELBENCH_LAB_NAME="tunnelbench demo",
        )
        with up.site(installation, supervisor, port) as environment:
            say(f"Logs are in {installation.logs}. Ctrl-C stops everything.")
            os.environ.update(environment)
            django.setup()
            from workers.ops.demo import story

            story.skip_first_job()
            with up.virtual_lab(supervisor, environment, f"--link-speed-bps={story.LINK_SPEED_BPS}") as pause:
                story.play(downloads, pause)
                say("The site stays up until Ctrl-C.")
                up.forever(pause)


def _forget_settings(home: Path) -> None:
    for name in [each for each in os.environ if each.startswith("TUNNELBENCH_")]:
        if name not in _KEPT_SETTINGS:
            del os.environ[name]
    os.environ["TUNNELBENCH_HOME"] = str(home)
    # A proxy would be sent the requests for the download server.
    unproxied = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
    os.environ["no_proxy"] = f"{unproxied},{up.ADDRESS}" if unproxied else up.ADDRESS


def _empty(installation: Installation) -> None:
    """All but the folder with the lock, which this process holds."""
    for path in installation.home.iterdir():
        if path.is_symlink() or not path.is_dir():
            path.unlink()
        elif path != installation.run:
            shutil.rmtree(path)
    installation.logs.mkdir(mode=0o700)
