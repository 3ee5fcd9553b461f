"""What the devices saw, written down by wrappers around their programs, beyond the reach of tunnelbench.

A run names itself in the variable `token` at the top of each script that it sends. The login shell exports that
variable, so each program inherits the name of the run that asked for it, whatever the device's lease says.
"""

import json
import shutil
from dataclasses import dataclass

NOBODY = "nobody"
_WATCHED = ("ip", "nft", "ping", "mkdir", "openvpn", "iperf3")
_LOGIN_SHELL = f"""#!/bin/sh
export token={NOBODY} PATH=/run/host/witness:$PATH
exec /bin/sh "$@"
"""
# One short append is atomic, so the order of the lines is the order of events.
_CALL = """#!/bin/sh
note() {{ echo "$token $*" >>/run/host/witness.log; }}
[ "$token" != {nobody} ] || exec {real} "$@"
note call {name} $*
"""
_COMPANY = """
for pid in $(pgrep -x 'iperf3|openvpn'); do
    other=$(tr '\\0' '\\n' 2>/dev/null <"/proc/$pid/environ" | sed -n 's/^token=//p')
    [ "${{other:-$token}}" = "$token" ] || note beside "$other"
done
"""
_TRAFFIC = """
if [ "$1" = -c ]; then
    read -r id </proc/sys/kernel/random/uuid
    note traffic "$id"
    {real} "$@" >"/run/host/traffic/$id" 2>&1
    status=$?
    cat "/run/host/traffic/$id"
    exit $status
fi
"""


@dataclass(frozen=True)
class Event:
    """A `call` of a program, the start of `traffic`, or the start of a program `beside` another run's."""

    run: str
    kind: str
    detail: str


@dataclass(frozen=True)
class Traffic:
    """One run of iperf3's client. `cookie` is iperf3's own random name for it."""

    run: str
    cookie: str | None
    received_bps: float | None
    """None unless it ran to its end."""


def install(host):
    for folder in ("witness", "traffic"):
        (host.folder / folder).mkdir()
    (host.folder / "witness.log").touch()
    scripts = {"login": _LOGIN_SHELL}
    for name in _WATCHED:
        parts = [_CALL, _COMPANY * (name in ("openvpn", "iperf3")), _TRAFFIC * (name == "iperf3")]
        script = "".join([*parts, 'exec {real} "$@"\n'])
        scripts[name] = script.format(name=name, real=shutil.which(name), nobody=NOBODY)
    for name, script in scripts.items():
        (host.folder / "witness" / name).write_text(script)
        (host.folder / "witness" / name).chmod(0o755)
    host.run("""
        echo /run/host/witness/login >>/etc/shells
        sed -i '/^root:/s|/bin/sh$|/run/host/witness/login|' /etc/passwd
    """)


def events(host) -> list[Event]:
    return [Event(*line.split(" ", 2)) for line in (host.folder / "witness.log").read_text().splitlines()]


def traffic(host) -> list[Traffic]:
    return [
        _read_traffic(event.run, host.folder / "traffic" / event.detail)
        for event in events(host)
        if event.kind == "traffic"
    ]


def _read_traffic(run, path) -> Traffic:
    try:
        printed = json.loads(path.read_text())
    except (FileNotFoundError, ValueError):
        return Traffic(run, None, None)
    received = {} if "error" in printed else printed["end"].get("sum_received", {})
    return Traffic(run, printed["start"].get("cookie"), received.get("bits_per_second") or None)
