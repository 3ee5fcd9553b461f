import pytest

from tests.support.engine import comes_back
from workers.engine import shell

pytestmark = pytest.mark.slow


async def test_a_timer_that_is_stopped_as_it_starts_leaves_no_process(hosts):
    before = hosts.state()

    for host in (hosts.router, hosts.server):
        (host.folder / "library.sh").write_text(shell.script("library"))
        host.run("""
            set +e; cd /run/host; . ./library.sh
            read_uptime; echo $((uptime + 600)) >deadline
            for each in $(seq 50); do spawn guard sh -c '. ./library.sh && guard'; stop guard; done
        """)

    await comes_back(hosts.state, before)
