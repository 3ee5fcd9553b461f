"""Gets between a namespace host and its iperf3."""

import shlex
import shutil

_HOLD = """
echo >>/run/trials
trial=/run/trial-$(wc -l </run/trials)
: >$trial.begun
/run/iperf3 "$@"
status=$?
: >$trial.sent
[ ! -p $trial.hold ] || read -r _ <$trial.hold
exit $status
"""


def replace_iperf(host, script):
    """Its version stays, and the script runs in place of a test's client."""
    real = shutil.which("iperf3")
    wrapper = f'#!/bin/sh\ncase " $* " in *" -c "*) ;; *) exec /run/iperf3 "$@" ;; esac\n{script}\n'
    host.run(f"""
        [ -e /run/iperf3 ] || cp {real} /run/iperf3
        printf %s {shlex.quote(wrapper)} >/run/wrapper && chmod 755 /run/wrapper
        mountpoint -q {real} || mount --bind /run/wrapper {real}
    """)


class HeldTrial:
    """One trial sends as usual and then does not end, so that a test on a busy machine cannot miss it.

    `host` is the one that calls, and `number` counts its trials. The engine waits for OVERRUN_S.
    """

    def __init__(self, host, number=1):
        self._host, self._path = host, f"/run/trial-{number}"
        replace_iperf(host, _HOLD)
        host.run(f"mkfifo {self._path}.hold")

    def is_under_way(self):
        """Data is flowing, or has flowed."""
        return bool(
            self._host.run(f"""
                [ -e {self._path}.begun ] || exit 0
                {{ ss -Htin 'sport != :22'; ip -all netns exec ss -Htin; }} | grep -E 'bytes_acked:[0-9]{{6}}' ||
                    ls {self._path}.sent || true
            """)
        )

    def release(self):
        self._host.run(f"exec 3<>{self._path}.hold; rm {self._path}.hold")
