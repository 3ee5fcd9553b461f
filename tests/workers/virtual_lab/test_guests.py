"""What VirtualLab decides before any guest runs."""

import socket

import asyncssh
import pytest

from backend.bench.errors import UserError
from workers.virtual_lab.build import Image
from workers.virtual_lab.guests import VirtualLab, keep_host_key, keep_port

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


def test_a_host_key_is_kept_and_private(tmp_path):
    path = tmp_path / "key"
    assert keep_host_key(path).public_data == keep_host_key(path).public_data
    assert path.stat().st_mode & 0o077 == 0


def test_a_damaged_host_key_is_replaced(tmp_path):
    path = tmp_path / "key"
    path.write_text("cut sho")
    assert keep_host_key(path).public_data == keep_host_key(path).public_data


def test_a_port_is_kept(tmp_path):
    assert keep_port(tmp_path / "port") == keep_port(tmp_path / "port")


def test_a_taken_port_is_replaced_for_good(tmp_path):
    first = keep_port(tmp_path / "port")
    with socket.create_server(("127.0.0.1", first)):
        second = keep_port(tmp_path / "port")
    assert first != second == keep_port(tmp_path / "port")


def test_two_guests_never_get_one_port(tmp_path):
    first = keep_port(tmp_path / "port")
    assert keep_port(tmp_path / "port", promised=[first]) != first


@pytest.mark.parametrize("content", ["", "ssh", "-1", "70000"])
def test_a_damaged_port_file_is_replaced(tmp_path, content):
    (tmp_path / "port").write_text(content)
    assert 0 < keep_port(tmp_path / "port") < 65536
