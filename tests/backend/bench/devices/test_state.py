import pytest

from backend.bench.devices.state import differences, read_state

LINK = r"5: lan2@eth0: <{}> mtu {} qdisc noqueue master br-lan state {} qlen 1000\    link/ether 02:00:00:00:00:01"
LEASE = r"3: wan    inet 198.18.2.1/24 scope global dynamic wan\       valid_lft {0}sec preferred_lft {0}sec"
CHAINS = "table inet fw4 {{\n\tchain input {{\n{}\n\t}}\n\n\tchain upnp_forward {{\n{}\n\t}}\n}}"
PROCESSES = "90\n1 (procd) S 0 1\n2 (kthreadd) S 0 0\n80 (dropbear) S 1 80\n90 (sh) S 80 90\n"


def look(kind, text):
    return read_state(f"@@tunnelbench {kind}\n{text}\n")


@pytest.mark.parametrize(
    ("kind", "before", "after"),
    [
        ("link", LINK.format("UP,LOWER_UP", 1500, "UP"), LINK.format("NO-CARRIER,UP", 1500, "DOWN")),
        ("link", "", "9: gre0@NONE: <NOARP> mtu 1476 qdisc noop state DOWN"),
        ("address", LEASE.format(4000), LEASE.format(3000)),
        (
            "address",
            "",
            r"3: wan    inet6 2001:db8::1/64 scope global dynamic noprefixroute \ valid_lft 9sec",
        ),
        ("route", "", "default via fe80::1 dev wan metric 512 expires 1799sec"),
        ("firewall", CHAINS.format("", ""), CHAINS.format("", "udp dport 3074 accept")),
        (
            "firewall",
            "# Monday\n*raw\n:zone - [1:2]\nCOMMIT",
            "*raw\n:OUTPUT ACCEPT [0:0]\n:zone - [3:4]\nCOMMIT",
        ),
        ("sysctl", "", "/proc/sys/net/netfilter/nf_conntrack_max:4096"),
        ("file", "", "/tmp/run/pppd2.tdb"),
        ("process", PROCESSES, PROCESSES + "7 (kworker/0:1) I 2 0\n91 (cat) R 90 90\n92 (sleep) S 1 1"),
        ("process", PROCESSES, PROCESSES + "201 (sh) Z 1 193 193 0 -1"),
        ("file", "/tmp/", "/tmp/\n/tmp/dhcp.leases\n/tmp/lock/procd_dnsmasq.lock\n/tmp/run/fw4.lock"),
    ],
)
def test_what_a_router_changes_by_itself_is_no_difference(kind, before, after):
    assert differences([look(kind, before)], look(kind, after)) == []


@pytest.mark.parametrize(
    ("kind", "before", "after", "summary"),
    [
        ("link", LINK.format("UP", 1500, "UP"), LINK.format("UP", 1400, "UP"), "link lan2"),
        (
            "link",
            LINK.format("MULTICAST,UP", 1500, "UP"),
            LINK.format("MULTICAST", 1500, "DOWN"),
            "link lan2",
        ),
        ("address", LEASE.format(4000), "", "address"),
        ("route", "", "198.19.0.1 dev wan table 100 scope link", "route"),
        ("rule", "", "100:\tfrom 198.19.0.1 lookup 100", "rule"),
        ("firewall", CHAINS.format("accept", ""), CHAINS.format("accept\naccept", ""), "firewall"),
        (
            "sysctl",
            "/proc/sys/net/ipv4/ip_forward:1",
            "/proc/sys/net/ipv4/ip_forward:0",
            "sysctl net/ipv4/ip_forward",
        ),
        ("mount", "", "tmpfs /tmp/run/netns tmpfs rw 0 0", "mount /tmp/run/netns"),
        ("process", PROCESSES, PROCESSES + "95 (iperf3) S 1 95", "process iperf3"),
        ("process", PROCESSES + "50 (dnsmasq) S 1 1", PROCESSES, "process dnsmasq"),
        ("file", "", "/tmp/run/ppp0.pid", "file /tmp/run/ppp0.pid"),
        ("config", "aa  /etc/config/network", "bb  /etc/config/network", "config /etc/config/network"),
    ],
)
def test_what_a_run_could_leave_is_named_without_its_values(kind, before, after, summary):
    assert {each.summary for each in differences([look(kind, before)], look(kind, after))} == {summary}


def test_what_only_one_look_before_saw_may_stay_or_go():
    before = [["process hotplug-call"], []]

    assert differences(before, []) == differences(before, ["process hotplug-call"]) == []
