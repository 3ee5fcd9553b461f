"""Runs the contributors' script on a router, offline, and takes away the results that it would keep."""

from collections.abc import Sequence

import asyncssh

from backend.bench.devices.testbeds import Access
from backend.bench.steps import File, command
from backend.bench.uploads.script import write_script
from workers.engine import shell
from workers.engine.lease import Holder, held_alone
from workers.engine.observer import Observer

# The script's own deadlines for one tunnel: its set-up, and its trial's overrun and warm-up.
_TUNNEL_S = 90 + 32
# `stop` alone would kill a slow router's script in the middle of its own clean-up.
_END = (
    'if is_running script; then kill "$pid"; has_ended_within script 30; fi; stop script; '
    r"rm -f $(sed -n 's|^The results are kept in \(/tmp/tunnelbench-results\.[A-Za-z0-9]*\).*|\1|p' script.out)"
)


async def run_router_script(
    access: Access,
    key: asyncssh.SSHKey,
    observer: Observer,
    holder: Holder,
    *,
    tunnels: Sequence[str],
    duration_s: int,
) -> str:
    """Returns all that it printed. It has no terminal, so it installs nothing."""
    words = "sh bench.sh --offline --tunnels {} --seconds {} --repeats 1"
    run = shell.line(command(words, ",".join(tunnels), duration_s))
    limit_s = (len(tunnels) + 1) * (_TUNNEL_S + duration_s)
    async with held_alone(access, key, observer, holder) as device:
        await device.apply(File("router", "bench.sh", write_script("https://site.invalid")))
        await device.require(f"{device.undoing(('eval', _END))} && spawn script {run}", shown=f"{run} &")
        output = await device.run(
            "while is_running script; do sleep 1; done; cat script.out",
            shown="wait for the script",
            timeout_s=limit_s,
        )
    return output.stdout
