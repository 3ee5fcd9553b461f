import io
from types import SimpleNamespace

import pytest

from backend.bench.errors import UserError
from workers.virtual_lab.boot import Typist

BOOTING = "Press the [f] key and hit [enter] to enter failsafe mode\n"
INVITATION = "Please press Enter to activate this console.\n"


def typed_after(*outputs):
    """The lines that were typed by the time of each output."""
    keyboard, console, counts = io.BytesIO(), "", []
    typist = Typist(SimpleNamespace(stdin=keyboard))
    for output in outputs:
        console += output
        typist.answer(console)
        counts.append(keyboard.getvalue().count(b"\n"))
    return counts


@pytest.mark.parametrize("prompt", ["root@OpenWrt:~# ", "root@(none):/# "])
@pytest.mark.parametrize("invitation", [INVITATION, INVITATION.replace("ress", "re[ 8.1] urngd started\nss")])
def test_nothing_is_typed_before_it_is_asked_for_or_twice(invitation, prompt):
    assert typed_after(BOOTING, invitation, "[ 9.0] port # 1\n", prompt, prompt) == [0, 1, 1, 2, 2]


def test_a_console_that_wants_a_login_is_named_at_once():
    with pytest.raises(UserError, match="ttylogin"):
        typed_after(BOOTING, INVITATION, "OpenWrt login: ")
