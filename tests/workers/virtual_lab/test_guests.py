"""What VirtualLab decides before any guest runs."""

import asyncssh
import pytest

from backend.bench.errors import UserError
from workers.virtual_lab.guests import VirtualLab
from workers.virtual_lab.image import Image

PUBLIC_KEY = asyncssh.generate_private_key("ssh-ed25519").export_public_key().decode()


def test_a_fingerprint_is_not_a_key(tmp_path):
    with pytest.raises(UserError, match="whole public key"):
        VirtualLab(Image(tmp_path), tmp_path, "SHA256:abc")


@pytest.mark.parametrize("speed_bps", [-1, 0, 100, 10**12])
def test_an_impossible_link_speed_is_refused(tmp_path, speed_bps):
    with pytest.raises(UserError, match="link speed"):
        VirtualLab(Image(tmp_path), tmp_path, PUBLIC_KEY, link_speed_bps=speed_bps)


def test_an_unusable_state_folder_is_explained(tmp_path):
    (tmp_path / "file").touch()
    lab = VirtualLab(Image(tmp_path), tmp_path / "file", PUBLIC_KEY)
    with pytest.raises(UserError, match="can write to"), lab:
        pass
    assert not lab.alive()
