import asyncssh
import pytest

from backend.bench.devices.testbeds import Testbed, check_public_key, fingerprint
from backend.bench.documents import validate
from backend.bench.errors import UserError

ROUTER = {"address": "127.0.0.1", "wan_address": "198.18.2.1"}
SERVER = {"address": "127.0.0.2", "test_address": "198.18.2.2"}


@pytest.mark.parametrize(
    ("server", "message"),
    [
        ({"address": "root@localhost"}, "the user and the port have their own fields"),
        ({"address": "198.18.1.300"}, "must be an IP address or a host name"),
        ({"address": "-oProxyCommand"}, "must be an IP address or a host name"),
        ({"user": "a;b"}, "server, user: may hold only"),
        ({"namespace": "../x"}, "server, namespace: may hold only"),
        ({"port": 70000}, "less than or equal to 65535"),
        ({"host_key": "SHA256:abc"}, "not a fingerprint"),
        ({"test_address": "198.18.2.2/24"}, "without a prefix length"),
        ({"test_address": "198.18.2.1"}, "each test address must be different"),
        ({"address": "127.0.0.1"}, "one device cannot take two places"),
    ],
)
def test_a_wrong_testbed_names_the_cause(server, message):
    with pytest.raises(UserError, match=message):
        validate(Testbed, {"router": ROUTER, "server": SERVER | server}, "The testbed")


def test_a_key_is_taken_from_a_line_of_known_hosts():
    key = asyncssh.generate_private_key("ssh-ed25519")
    line = key.export_public_key().decode().strip()

    assert check_public_key(f"[localhost]:2222 {line} a comment") == line
    assert fingerprint(line) == key.get_fingerprint()
