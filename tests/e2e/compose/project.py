"""A Compose project of its own, made from a copy of the checkout, so that no real site or `.env` is touched."""

import json
import os
import shutil
import subprocess
from functools import cache
from pathlib import Path

HERE = Path(__file__).resolve().parent
CHECKOUT = HERE.parents[2]
NAME = "tunnelbench-check"
WEB_PORT = 18000
STAND_INS = {
    "TUNNELBENCH_BASE_IMAGE": "stand-in/python",
    "TUNNELBENCH_CADDY_IMAGE": "stand-in/caddy",
    "TUNNELBENCH_POSTGRES_IMAGE": "stand-in/postgres",
    "TUNNELBENCH_REDIS_IMAGE": "stand-in/redis",
}
BUILT = ("prepare", "web", "jobs", "upkeep", "beat", "lab", "caddy")
ENVIRONMENT = {
    name: value for name, value in os.environ.items() if not name.startswith(("TUNNELBENCH_", "COMPOSE_"))
}


def run(*command, check=True, timeout=900, **options):
    options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE} | options
    finished = subprocess.run(
        command, env=ENVIRONMENT, stderr=subprocess.PIPE, text=True, timeout=timeout, **options
    )
    if check and finished.returncode != 0:
        raise AssertionError(f"{' '.join(command)} failed:\n{finished.stdout or ''}{finished.stderr}")
    return finished


@cache
def compose_program():
    is_plugin = run("docker", "compose", "version", check=False).returncode == 0
    return ("docker", "compose") if is_plugin else ("docker-compose",)


class Project:
    def __init__(self, folder, *, stand_ins):
        self.folder = folder
        self._stand_ins = stand_ins
        listed = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=CHECKOUT)
        for name in listed.stdout.split("\0"):
            if (CHECKOUT / name).is_file():
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(CHECKOUT / name, folder / name)
        # The stand-ins' engine has no network but its host's for a build, and nobody else uses its ports.
        shutil.copy(
            HERE / ("build-on-host-network.yml" if stand_ins else "loopback-ports.yml"),
            folder / "docker-compose.override.yml",
        )
        self.configure()

    def configure(self, **settings):
        own = {"COMPOSE_PROJECT_NAME": NAME, "TUNNELBENCH_PORT": WEB_PORT}
        settings = own | (STAND_INS if self._stand_ins else {}) | settings
        (self.folder / ".env").write_text("".join(f"{name}='{value}'\n" for name, value in settings.items()))

    def compose(self, *arguments, **options):
        return run(*compose_program(), *arguments, cwd=self.folder, **options)

    def build(self):
        # One at a time, because the older builder shares no step between builds that run together.
        for service in BUILT:
            self.compose("--profile=*", "build", service, timeout=3600)

    def up(self, *options):
        self.compose("up", "--detach", "--wait", "--no-build", *options)

    def remove(self):
        self.compose("--profile=*", "down", "--volumes")

    def execute(self, service, *command, **options):
        return self.compose("exec", "-T", service, *command, **options)

    def containers(self, *services):
        ids = self.compose("ps", "--all", "--quiet", *services).stdout.split()
        return json.loads(run("docker", "inspect", *ids).stdout)

    def port(self, service, inner):
        return int(self.containers(service)[0]["NetworkSettings"]["Ports"][f"{inner}/tcp"][0]["HostPort"])
