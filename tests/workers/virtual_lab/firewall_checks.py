"""What must hold under either firewall. A test module subclasses this and supplies `devices`."""


class FirewallChecks:
    open_wan_port: str

    async def test_lan_reaches_the_router(self, devices):
        assert await devices.iperf3("client", "router", "198.18.1.1")

    async def test_wan_answers_ping_but_rejects_connections(self, devices):
        await devices.output("server", "ping -c 1 -W 20 198.18.2.1")
        assert await devices.iperf3("server", "router", "198.18.2.1") is None

    async def test_the_client_is_masqueraded(self, devices):
        _, server = await devices.iperf3("client", "server", "198.18.2.2")
        assert server["start"]["connected"][0]["remote_host"] == "198.18.2.1"

    async def test_the_segment_size_is_clamped_to_the_wan_mtu(self, devices):
        await devices.output("router", "ip link set eth1 mtu 1400")
        try:
            client, _ = await devices.iperf3("client", "server", "198.18.2.2")
        finally:
            await devices.output("router", "ip link set eth1 mtu 1500")
        assert client["start"]["tcp_mss_default"] == 1400 - 52

    async def test_wan_is_not_forwarded_to_lan(self, devices):
        ping = await devices.attempt(
            "server",
            "ip route add 198.18.1.0/24 via 198.18.2.1; ping -c 1 -W 20 198.18.1.2\n"
            "ip route delete 198.18.1.0/24",
        )
        assert "Port Unreachable" in ping.stdout

    async def test_a_device_in_no_zone_is_rejected(self, devices):
        ping = await devices.attempt(
            "router",
            """
            ip netns add far
            ip link add unzoned type veth peer name eth0 netns far
            ip address add 198.19.0.1/30 dev unzoned
            ip link set unzoned up
            ip -netns far address add 198.19.0.2/30 dev eth0
            ip -netns far link set eth0 up
            ip netns exec far nc 198.19.0.1 22 </dev/null
            ip link delete unzoned
            ip netns delete far
            """,
        )
        assert "Connection refused" in ping.stderr

    async def test_an_inserted_rule_opens_a_port_until_the_next_restart(self, devices):
        before = await devices.state("router")
        await devices.output("router", self.open_wan_port)
        try:
            assert await devices.iperf3("server", "router", "198.18.2.1")
        finally:
            await devices.output("router", "/etc/init.d/firewall restart")
        assert await devices.state("router") == before

    async def test_stopping_the_firewall_opens_everything(self, devices):
        await devices.output("router", "/etc/init.d/firewall stop")
        try:
            assert await devices.iperf3("server", "router", "198.18.2.1")
        finally:
            await devices.output("router", "/etc/init.d/firewall start")
