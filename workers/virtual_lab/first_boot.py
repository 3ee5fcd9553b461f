"""Sets up a router that boots a user's image, as its owner would: at the serial console, with uci.

A console takes only short lines, so the script and the keys come on a second disk, and one line runs them.
"""

import re
import subprocess

from backend.bench.errors import UserError
from backend.common.installation import paths
from workers.virtual_lab import guest_files

_COMMAND = (
    "mkdir /tmp/lab && tar -xf /dev/vdb -C /tmp/lab && sh /tmp/lab/first-boot || echo lab: boot 'failed'\n"
)
# What the console shows, and the answer. The quotes above keep the echo of that line from reading as a failure.
# Either half of the invitation will do, since a message of the kernel may split it.
_DIALOGUE = (
    (re.compile("Please press Enter|activate this console"), "\n"),
    (re.compile("[~/] ?# "), _COMMAND),
)


def make_disk(own_files: guest_files.Entries) -> bytes:
    script = (paths.FIXTURES / "lab/first-boot").read_bytes()
    return guest_files.pack({**own_files, "first-boot": script})


class Typist:
    """Gives each answer once, when the console has asked for it."""

    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        assert process.stdin, "the guest was started without a keyboard"
        self._keyboard = process.stdin
        self._dialogue = list(_DIALOGUE)
        self._position = 0

    def answer(self, console: str) -> None:
        if self._dialogue and self._position and " login: " in console[self._position :]:
            raise UserError(
                "The router image asks for a login at its serial console, so the lab cannot set it up. "
                "Give an image without the setting `ttylogin`, such as an official one."
            )
        if self._dialogue and (found := self._dialogue[0][0].search(console, self._position)):
            self._position = found.end()
            self._keyboard.write(self._dialogue.pop(0)[1].encode())
            self._keyboard.flush()
