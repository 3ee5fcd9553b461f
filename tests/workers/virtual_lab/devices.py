"""Short ways to act on a running lab's devices."""

import json

from tests.support.lab import connect, device_state, output, over_test_link, run

_UNTIL_IPERF3_LISTENS = "until grep -q ':1451 .* 0A ' /proc/net/tcp6; do sleep 1; done"


class Devices:
    def __init__(self, lab, key, *, ssh_over_test_link=False):
        self.lab, self.key, self._ssh_over_test_link = lab, key, ssh_over_test_link

    @property
    def testbed(self):
        return over_test_link(self.lab.testbed) if self._ssh_over_test_link else self.lab.testbed

    async def output(self, place, script):
        return await output(self.testbed.places[place], self.key, script)

    async def attempt(self, place, script):
        return await run(self.testbed.places[place], self.key, script, check=False)

    async def state(self, place):
        return await device_state(self.testbed.places[place], self.key)

    async def iperf3(self, source, target, address, options="--bytes 1K --length 1K"):
        """Return the reports of `source` and of `target`, or None if the connection was refused."""
        async with connect(self.testbed.places[target], self.key) as connection:
            listener = await connection.create_process("echo $$; exec iperf3 --server --one-off --json")
            pid = int(await listener.stdout.readline())
            await connection.run(_UNTIL_IPERF3_LISTENS, timeout=60)
            caller = await self.output(source, f"iperf3 --json --client {address} {options} || true")
            report = json.loads(caller)
            if "error" not in report:
                return report, json.loads((await listener.wait(timeout=60)).stdout)
            await connection.run(f"kill {pid}")
            await listener.wait(timeout=60)
        assert "Connection refused" in report["error"]
        return None
