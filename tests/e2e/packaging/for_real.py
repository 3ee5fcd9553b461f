"""Installs tunnelbench from a wheel and from a git URL, and does the main job with each.

    .venv/bin/python -m tests.e2e.packaging.for_real [wheel] [git]

Only pip, and a first build of the lab's image, use the network. The git URL gives the last commit.
"""

import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import venv
from contextlib import contextmanager, nullcontext
from pathlib import Path
from urllib.request import urlopen

from backend.common.installation import paths
from tests.e2e.packaging.building import add_decoys, build_both, files_below
from tests.e2e.packaging.servers import external_servers
from tests.support.isolation import isolate
from tests.support.services import Site, wait_for
from workers.virtual_lab.image import ensure_image

CASES = [(tunnel, way, "ok") for tunnel in ("none", "wireguard") for way in ("download", "upload")]


class Installed(Site):
    """Runs in another project's folder, which is on PYTHONPATH too."""

    def __init__(self, environment, home, project, variables):
        super().__init__(home, env={"PYTHONPATH": str(project)} | variables)
        self._command = ["env", f"--chdir={project}", str(environment / "bin/tunnelbench")]

    def succeed(self, *arguments):
        with self.spawn(*arguments, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as process:
            stdout = process.communicate(timeout=1200)[0]
        assert process.returncode == 0, f"{arguments} exited with {process.returncode}"
        return stdout

    @contextmanager
    def up(self, *, lab):
        with tempfile.NamedTemporaryFile("a") as terminal:
            self.start(terminal, lab=lab, port=0)
            try:
                self.wait_until_up()
                yield
            finally:
                status = self.stop(signal.SIGINT)
                print(re.sub(r"(Password: +)\S+", r"\1...", self.output))
            assert status == 0

    def get(self, path):
        with urlopen(self.url + path, timeout=60) as response:
            return response.read()

    def first_jobs_state(self):
        return self.succeed("manage", "shell", "-v0", "-c", "print(Job.objects.get(pk=1).state)").strip()

    def results(self):
        return json.loads(self.get("/api/v1/results?virtual=true&origin=lab"))["items"]


def outcomes(results):
    return sorted((each["tunnel"], each["direction"], each["status"]) for each in results)


def install(way, folder):
    source = build_both(folder)[1] if way == "wheel" else f"git+file://{paths.ROOT}"
    venv.create(folder / "venv", with_pip=True, symlinks=True)
    subprocess.run([folder / "venv/bin/pip", "install", "--quiet", source], cwd="/", check=True)


def do_the_main_job(way, folder, variables):
    environment, project = folder / "venv", add_decoys(folder / "project")
    before = files_below(environment)
    site = Installed(environment, folder / "home", project, variables)

    def passed(what):
        print(f"== {way}: {what}", flush=True)

    passed(site.succeed("--version").strip())

    with site.up(lab=True):
        wait_for(lambda: outcomes(site.results()) == CASES, "the first job", timeout_s=1200)
        wait_for(lambda: site.first_jobs_state() == "finished", "the first job to end")
        results = site.results()
        assert all(each["path_verified"] for each in results)
        for page in ("/", "/studies/wr841n-v9-tunnels/", f"/results/{results[0]['id']}/"):
            static_files = re.findall(r'"(/static/[^"]+)"', site.get(page).decode())
            assert static_files
            assert all(map(site.get, static_files))
        site.succeed("backup", "backup.zip")
    passed(f"up finished its first job, on {'external' if variables else 'private'} servers")

    # With external servers, it replaces the same database.
    copy = Installed(environment, folder / "restored", project, variables)
    copy.succeed("restore", "--replace", "backup.zip")
    with copy.up(lab=False):
        assert outcomes(copy.results()) == CASES
        assert [each["throughput_bps"] for each in copy.results()] == [
            each["throughput_bps"] for each in results
        ]
    passed("a backup of the running site was restored, and serves the same figures")

    report = json.loads(site.succeed("measure", "first", "--virtual", "--repeats=1", "--json"))
    assert outcomes(report["results"]) == CASES
    passed("measure --virtual gave all four figures")

    assert files_below(environment) == before
    passed("nothing was written into the environment")


def main(ways):
    if not set(ways) <= {"wheel", "git"}:
        sys.exit(__doc__)
    for name in [each for each in os.environ if each.startswith("TUNNELBENCH_")]:
        if name not in ("TUNNELBENCH_CACHE", "TUNNELBENCH_DEBIAN_MIRROR"):
            del os.environ[name]  # it may name a real site's database
    os.environ.pop("PYTHONPATH", None)
    with tempfile.TemporaryDirectory(prefix="tunnelbench-install-") as temporary:
        folders = {way: Path(temporary) / way for way in ways}
        for way, folder in folders.items():
            folder.mkdir()
            install(way, folder)
            print(f"== {way}: installed", flush=True)
        ensure_image(lambda step, done: None)
        isolate()
        for way, folder in folders.items():
            with external_servers(folder / "servers") if way == "git" else nullcontext({}) as variables:
                do_the_main_job(way, folder, variables)


if __name__ == "__main__":
    main(sys.argv[1:] or ["wheel", "git"])
