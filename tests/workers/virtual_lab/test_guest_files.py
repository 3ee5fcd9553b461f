import io
import tarfile

import pytest

from workers.virtual_lab.guest_files import pack, stand_in_files


def members(role, firewall="fw4"):
    content = pack(stand_in_files(role, firewall))
    with tarfile.open(fileobj=io.BytesIO(content)) as archive:
        return {member.name: member for member in archive}


def test_a_script_takes_its_applets_place_and_can_still_call_it():
    router = members("router")
    assert (router["bin/sleep"].isfile(), router["bin/sleep"].mode) == (True, 0o755)
    assert router["opt/applets/sleep"].linkname == "/opt/debian/busybox"


@pytest.mark.parametrize(("firewall", "tool"), [("fw4", "usr/sbin/nft"), ("fw3", "usr/sbin/iptables")])
def test_a_router_has_one_firewalls_tool(firewall, tool):
    assert members("router", firewall).keys() & {"usr/sbin/nft", "usr/sbin/iptables"} == {tool}


def test_the_server_gets_none_of_the_routers_files():
    assert not members("server").keys() & {"bin/ubus", "etc/openwrt_release", "usr/sbin/nft"}
