"""opkg and apk, as stand-ins, through Dropbear. The router reaches the feed only through the relay."""

import asyncio
import multiprocessing
import threading

import pytest

from backend.bench.errors import UserError
from tests.support.engine import Recorder, eventually, ssh_key
from tests.workers.engine.install.feeds import KERNEL, boot_script, init_script
from tests.workers.engine.install.routers import Router
from workers.engine import install
from workers.engine.lease import Holder, clean

pytestmark = pytest.mark.slow

OPENVPN = "openvpn-openssl"
only_opkg = pytest.mark.parametrize("router", ["opkg"], indirect=True)
only_apk = pytest.mark.parametrize("router", ["apk"], indirect=True)


@pytest.fixture(params=["opkg", "apk"])
def router(request, hosts, feed):
    feed.add("kmod-tun", depends=KERNEL)
    feed.add("liblzo", version="2026.05.03~4a1b2c3d-r1")
    feed.add(OPENVPN, depends="libc, kmod-tun, liblzo", service=init_script(OPENVPN))
    return Router(hosts, request.param, feed)


async def refusal(router, *packages, **options) -> str:
    written, state = router.written(), router.host.state()
    with pytest.raises(UserError) as caught:
        await router.install(*packages, **options)
    assert (router.written(), router.host.state(), router.observer.dirty) == (written, state, {})
    return str(caught.value)


def hold_midway(router):
    """The package manager will wait in its last package's script until /run/go exists."""
    wait = "touch /run/midway; for try in $(seq 1200); do [ -e /run/go ] || sleep 0.1; done"
    router.feed.add(OPENVPN, service=init_script(OPENVPN, before_start=wait))


def ran_and_is_off(router, service=OPENVPN) -> bool:
    traces = [f"/run/{service}.history", f"/run/{service}.pid", f"/etc/rc.d/S90{service}"]
    return [router.has(path) for path in traces] == [True, False, False]


def job_has_ended(router) -> bool:
    return not router.host.run("ls -d /tmp/tunnelbench-*/install 2>/dev/null || true")


async def test_a_relayed_install_brings_dependencies_and_leaves_only_their_files(router):
    (router.host.folder / "old").write_bytes(init_script("old"))
    router.host.run("install /run/host/old /etc/init.d; /etc/init.d/old enable; /etc/init.d/old start")
    state, written = router.host.state(), router.written()
    await router.install(OPENVPN)
    assert router.installed() == {OPENVPN, "kmod-tun", "liblzo"}
    assert ran_and_is_off(router)
    assert router.has("/etc/rc.d/S90old")
    assert (router.host.state(), router.observer.dirty) == (state, {})
    changed = set(router.written().splitlines()) - set(written.splitlines())
    assert [line.split()[1] for line in changed if "/run/etc/" in line] == [f"/run/etc/init.d/{OPENVPN}"]
    assert len(router.feed.downloads) == 3


async def test_a_router_that_reaches_its_feed_needs_no_relay(router):
    router.serve_feed_itself()
    await router.install("kmod-tun", feeds=[])
    assert (router.installed(), router.feed.requests) == ({"kmod-tun"}, [])


async def test_a_router_without_internet_is_pointed_to_the_relay(router):
    assert "tick its feeds" in await refusal(router, OPENVPN, feeds=[])
    assert router.feed.requests == []


async def test_only_ticked_feeds_are_fetched(router):
    router.add_feed(router.feed.address.replace("base", "other"))
    await router.install("kmod-tun", feeds=router.feeds[:1])
    assert {path.split("/")[1] for path in router.feed.requests} == {"base"}


async def test_a_feed_that_the_worker_cannot_fetch_is_named(router):
    router.feed.files.clear()
    assert f"The worker could not fetch {router.feed.address}/" in await refusal(router, OPENVPN)


async def test_signatures_are_checked_through_the_relay(router):
    router.feed.files["/base/Packages.sig"] = b"wrong\n"
    router.feed.files["/base/packages.adb"] += b"\n"
    assert "not signed with a key that it trusts" in await refusal(router, OPENVPN)


async def test_a_download_that_fails_installs_no_part(router):
    del router.feed.files[f"/base/{OPENVPN}_1.0-1.pkg"]
    assert OPENVPN in await refusal(router, OPENVPN)


async def test_the_one_download_that_fails_among_many_is_named(router):
    libraries = [f"lib{number}-with-a-name-that-fills-a-line-of-progress" for number in range(10)]
    for name in libraries:
        router.feed.add(name)
    router.feed.add("iperf3", depends=", ".join(libraries))
    del router.feed.files[f"/base/{libraries[0]}_1.0-1.pkg"]
    router.serve_feed_itself()
    message = await refusal(router, "iperf3", feeds=[])
    assert "cannot download from its feeds, so nothing was installed" in message
    assert [name for name in libraries if name in message] == libraries[:1]


async def test_a_script_that_only_sets_something_up_at_boot_stays_enabled(router):
    router.feed.add("libopenssl-conf", service=boot_script("libopenssl-conf"))
    router.feed.add("openssl-util", depends="libopenssl-conf")
    await router.install("openssl-util", OPENVPN)
    assert router.has("/etc/rc.d/S13libopenssl-conf")
    assert f"Left stopped and disabled: {OPENVPN}." in router.observer.text


@only_apk
async def test_a_package_that_an_earlier_install_broke_is_explained(router):
    router.host.run("echo 'Broken: luci' >>/usr/lib/apk/db/installed")
    assert "Run `apk fix` there" in await refusal(router, OPENVPN)


async def test_a_package_that_no_feed_has_is_named(router):
    assert "do not have kmod-gre" in await refusal(router, "kmod-gre")


async def test_packages_that_fit_only_one_by_one_are_refused_before_any_download(router):
    router.feed.add("liblzo", size=1900 * 1024)
    router.feed.add("kmod-tun", size=1900 * 1024)
    message = await refusal(router, OPENVPN)
    assert "too little flash" in message
    assert "about 3.8 MiB is needed" in message
    assert "512 KiB must stay free" in message
    assert router.feed.downloads == []


@only_opkg
async def test_a_compressed_installed_size_is_not_taken_at_its_word(router):
    router.feed.add("iperf3", size=2**20, fields={"Installed-Size": 2**20})
    assert "too little flash" in await refusal(router, "iperf3")


async def test_downloads_that_would_fill_tmp_are_refused(router):
    router.feed.add("iperf3", size=3300 * 1024)
    router.host.run("head -c 3900K /dev/zero >/tmp/ballast")
    message = await refusal(router, "iperf3")
    assert "too little /tmp" in message
    assert "for the downloads" in message
    assert router.feed.downloads == []


@pytest.mark.parametrize("feed_has_a_kernel", [False, True])
async def test_a_module_for_another_kernel_is_explained(router, feed_has_a_kernel):
    router.feed.add("kmod-tun", depends="kernel (= 6.6.0-1-other)")
    if feed_has_a_kernel:
        router.feed.add("kernel", version="6.6.0-1-other")
    assert "built for another kernel" in await refusal(router, OPENVPN)


async def test_a_dependency_is_never_upgraded(router):
    router.feed.add("libc", version="2.0-1", depends="")
    router.feed.add("iperf3", depends="libc (= 2.0-1)")
    assert "Upgrading libc" in await refusal(router, "iperf3")


async def test_a_package_that_is_there_is_not_upgraded_by_asking_again(router):
    await router.install("kmod-tun")
    router.feed.add("kmod-tun", version="2.0-1")
    await router.install("kmod-tun")
    assert "already has kmod-tun" in router.observer.text
    await router.install("kmod-tun", OPENVPN)
    assert "/base/kmod-tun_2.0-1.pkg" not in router.feed.requests


async def test_a_service_is_switched_off_even_if_a_later_package_fails(router):
    router.feed.add("iperf3")
    router.host.run("touch /usr/share/lab-iperf3")
    with pytest.raises(UserError, match="Some packages may have been installed"):
        await router.install(OPENVPN, "iperf3")
    assert ran_and_is_off(router)


@only_opkg
async def test_a_service_that_will_not_stop_is_reported(router):
    router.feed.add(OPENVPN, service=init_script(OPENVPN, stop="exit 1"))
    with pytest.raises(UserError, match=f"could not be stopped and disabled: {OPENVPN}"):
        await router.install(OPENVPN)


@only_opkg
async def test_requests_that_make_no_sense_are_refused(router):
    assert "No benchmark needs luci" in await refusal(router, "iperf3", "luci")
    assert "No benchmark needs --force-depends" in await refusal(router, "--force-depends")
    assert "No package was chosen" in await refusal(router)
    other = router.feed.address.replace("base", "other")
    assert "is not among the feeds" in await refusal(router, OPENVPN, feeds=[other])
    assert router.feed.requests == []


@only_opkg
async def test_an_ssh_server_that_forwards_nothing_is_explained(router):
    router.host.run("sed -i 's/^/no-port-forwarding /' /run/home/.ssh/authorized_keys")
    assert "does not forward a port" in await refusal(router, OPENVPN)


async def test_an_install_goes_on_through_a_dropped_connection(router):
    hold_midway(router)
    installing = asyncio.create_task(router.install(OPENVPN))
    await eventually(lambda: router.has("/run/midway"))
    router.host.drop_ssh_connections()
    router.host.run("touch /run/go")
    await installing
    assert ran_and_is_off(router)


@only_apk
async def test_the_relay_comes_back_after_a_dropped_connection(router):
    log, drops = router.observer.log, []

    def drop_before_the_downloads(entry):
        log(entry)
        if entry.text.startswith("apk update"):
            router.host.drop_ssh_connections()
            drops.append(entry)

    router.observer.log = drop_before_the_downloads
    await router.install(OPENVPN)
    assert len(drops) == 1
    assert OPENVPN in router.installed()


@only_opkg
async def test_a_cancellation_waits_for_the_package_manager(router):
    hold_midway(router)
    installing = asyncio.create_task(router.install(OPENVPN))
    await eventually(lambda: router.has("/run/midway"))
    installing.cancel()
    threading.Timer(1, router.host.run, ["touch /run/go"]).start()
    with pytest.raises(asyncio.CancelledError):
        await installing
    assert ran_and_is_off(router)
    assert router.observer.dirty == {}


@only_opkg
async def test_past_the_deadline_the_install_goes_on_and_the_device_stays_out_of_use(router, monkeypatch):
    monkeypatch.setattr(install, "INSTALL_TIMEOUT_S", 0)
    hold_midway(router)
    with pytest.raises(UserError, match="It was not interrupted"):
        await router.install(OPENVPN)
    with pytest.raises(UserError, match=r"still being installed.*do not reboot"):
        await clean(router.access, ssh_key(), Recorder(), Holder())
    router.host.run("touch /run/go")
    await eventually(lambda: job_has_ended(router))
    assert ran_and_is_off(router)


async def test_an_install_outlives_its_worker_and_the_undo_timer(router):
    state = router.host.state()
    hold_midway(router)
    worker = multiprocessing.get_context("fork").Process(
        target=lambda: asyncio.run(router.install(OPENVPN, holder=Holder(grace_s=4)))
    )
    worker.start()
    try:
        await eventually(lambda: router.has("/run/midway"))
    finally:
        worker.kill()
        worker.join()
    await eventually(lambda: not router.has("/tmp/tunnelbench-*/token"))
    router.host.run("touch /run/go")
    await eventually(lambda: job_has_ended(router))
    assert ran_and_is_off(router)
    await clean(router.access, ssh_key(), Recorder(), Holder())
    assert router.host.state() == state


async def test_a_feeds_password_reaches_neither_the_log_nor_the_message(router):
    router.add_feed(router.feed.address.replace("://", "://lab:hunter2@"), replace=True)
    said = await refusal(router, OPENVPN, feeds=[]) + router.observer.text
    assert ("hunter2" in said, "://[login]@" in said) == (False, True), said


@only_opkg
async def test_an_install_on_a_namespace_goes_to_its_host(router):
    router.access = router.access.model_copy(update={"namespace": "client"})
    await router.install("kmod-tun")
    assert router.installed() == {"kmod-tun"}
