"""The guests as a benchmark meets them, in one boot."""

import json
from datetime import UTC, datetime

import asyncssh
import pytest

from backend.bench.errors import UserError
from tests.support.lab import connect, output, over_test_link, running_lab, ssh_open_on_wan
from tests.workers.virtual_lab.devices import Devices
from tests.workers.virtual_lab.firewall_checks import FirewallChecks

pytestmark = pytest.mark.lab

LINK_SPEED_BPS = 5_000_000
TCP_PAYLOAD_SHARE = 1448 / 1514
GUESTS = ["router", "server"]


@pytest.fixture(scope="module")
def state_dir(tmp_path_factory):
    return tmp_path_factory.mktemp("lab") / ("long, with spaces " * 8).strip()


@pytest.fixture(scope="module")
def devices(state_dir):
    with running_lab(state_dir, link_speed_bps=LINK_SPEED_BPS) as (lab, key):
        yield Devices(lab, key)


async def test_the_first_login_finds_the_bridge_ready(devices):
    """It stands first because a bridge that came up late would be ready for any later test."""
    bridge = await devices.output("router", "ip address show dev br-lan")
    assert "state UP" in bridge
    assert "inet6 fe80:" in bridge


class TestFw4(FirewallChecks):
    open_wan_port = "nft insert rule inet fw4 input tcp dport 5201 accept"


def test_a_second_lab_cannot_share_the_state_folder(devices, state_dir):
    with pytest.raises(UserError, match="already running"), running_lab(state_dir):
        pass
    assert devices.lab.alive()


async def test_the_router_lacks_what_openwrt_lacks(devices):
    absent = "timeout setsid nohup base64 stat pkill nproc hostname od diff bash sudo perl ss iptables"
    script = f"for name in {absent}; do command -v $name; busybox $name --help 2>&1 | grep Usage; done; true"
    assert await devices.output("router", script) == ""


async def test_the_router_logs_in_to_ash_with_openwrts_path(devices):
    async with connect(devices.lab.testbed.router, devices.key) as connection:
        answer = await connection.run("echo $PATH; readlink /proc/$$/exe; true")
    assert answer.stdout.split() == ["/usr/sbin:/usr/bin:/sbin:/bin", "/opt/debian/busybox"]


async def test_every_program_on_the_routers_path_exists(devices):
    script = """
    applets=" $(/opt/debian/busybox --list | xargs) "
    for path in /usr/sbin/* /usr/bin/* /sbin/* /bin/*; do [ -x "$path" ] || echo "$path"; done
    for path in /opt/applets/*; do case $applets in *" ${path##*/} "*) ;; *) echo "$path" ;; esac; done
    """
    assert await devices.output("router", script) == ""


@pytest.mark.parametrize(
    ("refused", "accepted"),
    [
        ("sleep 0.2", "sleep 0"),
        ("ping -c 1 -i 0.2 127.0.0.1", "ping -c 1 -i 1 127.0.0.1"),
        ("ping -qc1 -i0.2 127.0.0.1", "ping -qA -c2 127.0.0.1"),
        ("ping -c 1 -M do 127.0.0.1", "ping6 -c 1 ::1"),
        ("ps -o pid", "ps w"),
        ("flock -w 1 /tmp/lock/test true", "flock -n /tmp/lock/test sh -c true"),
        ("uci -q get firewall.@defaults[0].flow_offloading", "uci -q get firewall.@defaults[0].input"),
        ("dd if=/dev/zero of=/tmp/big bs=1M count=40", "rm /tmp/big"),
    ],
)
async def test_the_router_refuses_what_openwrt_refuses(devices, refused, accepted):
    await devices.output("router", f"! {refused} && {accepted}")


async def test_the_router_has_no_sftp(devices):
    async with connect(devices.lab.testbed.router, devices.key) as connection:
        with pytest.raises(asyncssh.SFTPConnectionLost):
            await connection.start_sftp_client()


async def test_the_router_says_that_it_is_a_stand_in(devices):
    board = json.loads(await devices.output("router", "ubus call system board"))
    assert board["release"]["distribution"] == "OpenWrt stand-in"
    assert "stand-in" in board["model"]


async def test_the_routers_clock_is_years_behind(devices):
    assert int(await devices.output("router", "date +%Y")) <= datetime.now(UTC).year - 3


async def test_the_server_is_debian_with_an_ordinary_user(devices):
    async with connect(devices.lab.testbed.server, devices.key) as connection:
        answer = await connection.run(". /etc/os-release; echo $ID; id -u; sudo -n id -u")
    assert (answer.stdout.split(), answer.stderr) == (["debian", "1000", "0"], "")


@pytest.mark.parametrize(
    ("place", "destinations"),
    [
        ("router", ["10.0.2.0/24", "198.18.1.0/24", "198.18.2.0/24"]),
        ("server", ["10.0.2.0/24", "198.18.2.0/24", "198.18.3.0/24"]),
    ],
)
async def test_a_guest_has_routes_to_its_own_links_only(devices, place, destinations):
    routes = json.loads(await devices.output(place, "ip -json route"))
    assert [route["dst"] for route in routes] == destinations


async def test_ssh_reaches_the_router_over_the_test_link_only_once_its_firewall_is_opened(devices):
    with pytest.raises(asyncssh.ChannelOpenError):
        await output(over_test_link(devices.lab.testbed).router, devices.key, "true")
    async with ssh_open_on_wan(devices.lab, devices.key) as testbed:
        source, _, destination, _ = (
            await output(testbed.router, devices.key, "echo $SSH_CONNECTION")
        ).split()
    assert (source, destination) == ("198.18.2.2", "198.18.2.1")


@pytest.mark.parametrize("direction", ["", "--reverse"], ids=["upload", "download"])
async def test_the_link_is_shaped_in_both_directions(devices, direction):
    client, _ = await devices.iperf3("client", "server", "198.18.2.2", f"--time 3 {direction}")
    # A busy host can only lower the rate, so the ceiling is all that is asserted.
    assert 0 < client["end"]["sum_received"]["bits_per_second"] < 1.05 * LINK_SPEED_BPS * TCP_PAYLOAD_SHARE


@pytest.mark.parametrize(("place", "interface"), [("router", "eth1"), ("server", "eth0")])
async def test_the_shaped_link_reports_its_speed(devices, place, interface):
    assert await devices.output(place, f"cat /sys/class/net/{interface}/speed") == "5"


@pytest.mark.parametrize("place", GUESTS)
async def test_tunnel_devices_can_be_made_and_leave_nothing_behind(devices, place):
    before = await devices.state(place)
    await devices.output(
        place,
        """
        set -e
        far="remote 198.18.9.9"
        for kind in "ipip $far" "gre $far" "gretap $far" "vxlan id 1 dstport 4789" "geneve id 1 $far" \\
            wireguard
        do
            ip link add probe type $kind
            ip link delete probe
        done
        ip tuntap add probe mode tun
        tc qdisc add dev probe root netem delay 1ms
        ip link delete probe
        """,
    )
    assert await devices.state(place) == before


@pytest.mark.parametrize("place", GUESTS)
async def test_the_kernel_loads_other_protocols_on_demand(devices, place):
    await devices.output(
        place,
        """
        set -e
        key=0x0123456789012345678901234567890123456789
        long_key=${key}01234567890123456789012345678901
        esp="src 198.18.9.1 dst 198.18.9.2 proto esp"
        ip xfrm state add $esp spi 1 aead 'rfc4106(gcm(aes))' $key 128
        ip xfrm state add $esp spi 2 aead 'rfc7539esp(chacha20,poly1305)' $long_key 128
        ip xfrm state add $esp spi 3 enc cipher_null '' auth sha1 $key
        ip xfrm state flush
        ip l2tp show tunnel
        ovs-dpctl add-dp probe
        ovs-dpctl del-dp probe
        true </dev/ppp
        modprobe -a fou l2tp_eth l2tp_ip l2tp_ppp ppp_mppe pptp vport-geneve nft_flow_offload
        """,
    )


@pytest.mark.parametrize("place", GUESTS)
async def test_the_tunnel_programs_find_their_libraries(devices, place):
    names = "ethtool fastd iperf openssl openvpn ovs-vsctl ovs-vswitchd ovsdb-server pptp pptpd tincd"
    script = f"""
    for name in {names} vtund wg xl2tpd /opt/debian/pppd; do
        /lib64/ld-linux-x86-64.so.2 --list "$(command -v $name)" >/dev/null || echo $name
    done
    """
    assert await devices.output(place, script) == ""


@pytest.mark.parametrize("place", GUESTS)
async def test_a_detached_process_is_seen_and_then_reaped(devices, place):
    before = await devices.state(place)
    pid = await devices.output(place, "sleep 600 </dev/null >/dev/null 2>&1 & echo $!")
    assert "process sleep" in await devices.state(place)
    await devices.output(place, f"kill {pid}; while [ -e /proc/{pid} ]; do sleep 1; done")
    assert await devices.state(place) == before


@pytest.mark.parametrize("place", GUESTS)
async def test_the_random_number_generator_is_seeded(devices, place):
    assert await devices.output(place, "cat /proc/sys/kernel/random/entropy_avail") == "256"
