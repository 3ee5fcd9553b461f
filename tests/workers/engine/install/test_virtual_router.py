import pytest

from tests.support.engine import Recorder
from tests.support.lab import device_state, output, running_lab
from tests.workers.engine.install.feeds import KERNEL, init_script
from workers.engine.install import install_packages
from workers.engine.lease import Holder

pytestmark = pytest.mark.lab


async def test_opkg_installs_through_the_relay_with_only_stock_applets(tmp_path, feed):
    feed.add("kmod-tun", depends=KERNEL)
    feed.add("openvpn-openssl", depends="libc, kmod-tun", service=init_script("openvpn-openssl"))
    with running_lab(tmp_path) as (lab, key):
        router, observer = lab.testbed.router, Recorder()
        await output(router, key, f"echo src/gz base {feed.address} >/etc/opkg/distfeeds.conf")
        before = await device_state(router, key)
        await install_packages(
            router, key, observer, Holder(), packages=["openvpn-openssl"], relay_feeds=[feed.address]
        )
        installed = await output(router, key, "opkg list-installed")
        assert installed.splitlines()[-2:] == ["kmod-tun - 1.0-1", "openvpn-openssl - 1.0-1"]
        assert await output(router, key, "cat /var/run/openvpn-openssl.history; ls /etc/rc.d") == "started"
        assert (await device_state(router, key), observer.dirty) == (before, {})
