import tracemalloc

import pytest

from backend.bench.devices.outlets import Outlet
from tests.support.hostile import flood, hostile_device
from workers.engine import plug


@pytest.mark.parametrize("start", [b"\r\n", b"Transfer-Encoding: chunked\r\n\r\n-1\r\n"])
def test_only_the_start_of_an_endless_answer_is_read(start):
    async def greeting(write, drain):
        write(b"HTTP/1.1 200 OK\r\n" + start)
        await flood(write, drain)

    with hostile_device(greeting=greeting) as server:
        tracemalloc.start()
        try:
            with pytest.raises(plug.PlugFailed, match=r"did not confirm|was not HTTP"):
                plug.switch(Outlet(kind="tasmota", url=f"http://127.0.0.1:{server.port}"), on=True)
            assert tracemalloc.get_traced_memory()[1] < 5 * 2**20
        finally:
            tracemalloc.stop()
