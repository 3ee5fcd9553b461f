"""The cache around the build. The build itself is proved by booting its image."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from backend.bench.errors import UserError
from workers.virtual_lab import build, host, image


def ignore(step, fraction):
    pass


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TUNNELBENCH_CACHE", str(tmp_path))
    return tmp_path / "lab"


@pytest.fixture
def builds(monkeypatch):
    """Swaps the download for three small files, and lists the builds made."""
    workspaces = []

    def build_small_image(workspace, progress):
        workspaces.append(workspace)
        built = build.Image(workspace / "image")
        built.directory.mkdir()
        built.kernel.touch()
        progress("Half way", 0.5)
        built.initrd.touch()
        built.disk.touch()
        return built

    monkeypatch.setattr(build, "build_image", build_small_image)
    monkeypatch.setattr(image, "require_packages", lambda: None)
    return workspaces


def test_an_image_is_built_once(builds):
    assert image.ensure_image(ignore) == image.ensure_image(ignore)
    assert len(builds) == 1


def test_a_changed_recipe_gets_its_own_image(builds, tmp_path, monkeypatch):
    first = image.ensure_image(ignore)
    (tmp_path / "recipe.py").write_text("PACKAGES = ()")
    monkeypatch.setattr(image.recipe, "__file__", str(tmp_path / "recipe.py"))
    assert image.ensure_image(ignore) != first


def test_an_image_that_lost_a_file_is_built_again(builds):
    image.ensure_image(ignore).disk.unlink()
    assert image.ensure_image(ignore).disk.exists()


def test_an_interrupted_build_leaves_no_image(builds, cache):
    def interrupt(step, fraction):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        image.ensure_image(interrupt)
    assert [path.name for path in cache.iterdir()] == ["build.lock"]


def test_a_killed_builds_workspace_is_cleared(builds, cache):
    (cache / "building-killed/root").mkdir(parents=True)
    image.ensure_image(ignore)
    assert not (cache / "building-killed").exists()


def test_a_second_caller_waits_for_the_first_ones_build(builds):
    building, waiting = threading.Event(), threading.Event()

    def hold_the_build(step, fraction):
        building.set()
        assert waiting.wait(60)

    with ThreadPoolExecutor() as pool:
        first = pool.submit(image.ensure_image, hold_the_build)
        assert building.wait(60)
        assert image.ensure_image(lambda step, fraction: waiting.set()) == first.result()
    assert len(builds) == 1


def test_an_unusable_cache_folder_names_the_setting(builds, cache):
    cache.write_text("a file in the folder's place")
    with pytest.raises(UserError, match="TUNNELBENCH_CACHE"):
        image.ensure_image(ignore)


def test_missing_packages_come_with_the_apt_command(monkeypatch):
    monkeypatch.setattr(host.shutil, "which", lambda name, path: None if name == "debugfs" else name)
    with pytest.raises(UserError, match="apt-get install e2fsprogs"):
        image.ensure_image(ignore)


@pytest.mark.lab
def test_an_unusable_mirror_names_the_setting(cache, tmp_path, monkeypatch):
    monkeypatch.setenv("TUNNELBENCH_DEBIAN_MIRROR", f"copy://{tmp_path}/no-mirror")
    with pytest.raises(UserError, match=r"(?s)TUNNELBENCH_DEBIAN_MIRROR.*no-mirror"):
        image.ensure_image(ignore)
    assert [path.name for path in cache.iterdir()] == ["build.lock"]


def test_modules_come_after_what_they_depend_on():
    index = (
        "kernel/fs/top.ko: kernel/lib/middle.ko kernel/lib/base.ko\nkernel/lib/base.ko:\nkernel/sound/x.ko:\n"
    )
    assert build.modules_in_loading_order(index, ("fs/", "lib/")) == [
        "kernel/lib/base.ko",
        "kernel/lib/middle.ko",
        "kernel/fs/top.ko",
    ]
