"""Runs docker-compose.yml for real, as a host would: `python3 tests/e2e/compose/check.py`.

It needs Docker with Compose, and the ports 18000, 18080 and 18443 of 127.0.0.1. It works in the project
`tunnelbench-check`, whose containers and volumes it removes. The images stay, for the next run.
"""

import argparse
import json
import re
import signal
import ssl
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from project import NAME, WEB_PORT, Project, run
from visitor import Visitor

# Caddy signs such a name itself, and asks no public authority.
HOST = "bench.localhost"
LAB_NAME = "A lab in Compose"
USUAL = {"postgres": 1, "redis": 1, "web": 1, "jobs": 1, "upkeep": 1, "beat": 1}
EVERYTHING = USUAL | {"jobs": 2, "lab": 1, "caddy": 1}
FORGED_ADDRESS = "198.18.99.99"
GREET = "import socket, sys; print(socket.create_connection((sys.argv[1], sys.argv[2]), 10).recv(100))"


def step(title):
    print(f"{time.strftime('%H:%M:%S')} {title}", flush=True)


def wait_for(look, what, timeout_s=600):
    deadline = time.monotonic() + timeout_s
    while not (found := look()):
        assert time.monotonic() < deadline, f"Waited {timeout_s} s for {what}"
        time.sleep(2)
    return found


def service_of(container):
    return container["Config"]["Labels"]["com.docker.compose.service"]


def check_containers(project, expected):
    containers = project.containers()
    running = [each for each in containers if each["State"]["Running"]]
    assert Counter(map(service_of, running)) == expected, list(map(service_of, running))
    for container in running:
        name = container["Name"]
        assert container["State"]["Health"]["Status"] == "healthy", name
        assert container["RestartCount"] == 0, f"{name} has crashed"
        assert not any(container["HostConfig"][each] for each in ("Privileged", "CapAdd", "Devices")), name
        # A process may end meanwhile, which fails grep.
        look = "grep -shE '^(Uid|CapEff):' /proc/[0-9]*/status"
        lines = run("docker", "exec", container["Id"], "sh", "-c", look, check=False).stdout
        users, capabilities = re.findall(r"Uid:\s+(.*)", lines), re.findall(r"CapEff:\s+(.*)", lines)
        assert len(users) > 1, name
        assert "0" not in " ".join(users).split(), f"{name} has a process of root"
        assert set(capabilities) == {"0" * 16}, name
    published = {
        (service_of(container), port, binding["HostIp"])
        for container in running
        for port, bindings in container["NetworkSettings"]["Ports"].items()
        for binding in bindings or []
    }
    assert {each for each in published if each[0] != "caddy"} == {("web", "8000/tcp", "127.0.0.1")}, published
    assert {port for service, port, _ in published if service == "caddy"} <= {"80/tcp", "443/tcp", "443/udp"}


def printed_password(project):
    found = re.search(r"Password: +(\S+)", project.compose("logs", "prepare").stdout)
    return found and found[1]


def check_plain_start(project):
    step("`up`, with no profile and no settings")
    project.up()
    check_containers(project, USUAL)
    password = printed_password(project)
    visitor = Visitor(f"http://127.0.0.1:{WEB_PORT}", WEB_PORT)
    assert visitor.log_in("operator", password)
    assert visitor.ask("/").status == 200
    return password


def start_everything(project):
    project.configure(
        COMPOSE_PROFILES="lab,https", TUNNELBENCH_SITE_URL=f"https://{HOST}", TUNNELBENCH_LAB_NAME=LAB_NAME
    )
    project.up("--scale", "jobs=2")
    check_containers(project, EVERYTHING)


def trust_caddy(project):
    root = project.execute("caddy", "cat", "/data/caddy/pki/authorities/local/root.crt").stdout
    return ssl.create_default_context(cadata=root)


def operator(project, tls, password):
    visitor = Visitor(f"https://{HOST}", project.port("caddy", 443), tls)
    assert visitor.log_in("operator", password)
    return visitor


def check_https(project, tls, member):
    step("HTTPS through Caddy")
    stranger = Visitor(f"https://{HOST}", project.port("caddy", 443), tls)
    page = stranger.ask("/")
    assert page.status == 200
    assert page.headers["Strict-Transport-Security"]
    assert stranger.ask(re.search(r'"(/static/[^"]+\.css[^"]*)"', page.text)[1]).status == 200
    assert member.cookies["sessionid"]["secure"]
    plain = Visitor(f"http://{HOST}", project.port("caddy", 80)).ask("/activity/")
    assert (plain.status, plain.headers["Location"]) == (308, f"https://{HOST}/activity/")
    assert "acme" not in project.compose("logs", "caddy").stdout.lower()

    # A lockout is the one place that shows which address the site gives a visitor.
    for _ in range(7):
        assert not stranger.log_in("nobody", "wrong", {"X-Forwarded-For": FORGED_ADDRESS})
    lockouts = json.dumps(member.api("audit?action=locked+out")["items"])
    (network,) = project.containers("caddy")[0]["NetworkSettings"]["Networks"].values()
    seen = set(re.findall(r"\d+\.\d+\.\d+\.\d+", lockouts))
    assert seen, lockouts
    assert not seen & {FORGED_ADDRESS, network["IPAddress"]}, seen

    step("Readiness and metrics")
    assert stranger.ask("/readyz").status == 200
    assert stranger.ask("/metrics").status == 401
    assert "tunnelbench_" in member.ask("/metrics").text


def check_who_reaches_the_guests(project, member):
    step("Each worker reaches the guests, and no other container does")
    devices = {each["name"]: each["access"] for each in member.api("devices")["items"]}
    router = devices["virtual-router"]
    for worker in project.containers("jobs"):
        greeting = run(
            "docker", "exec", worker["Id"], "python", "-c", GREET, router["address"], str(router["port"])
        )
        assert "dropbear" in greeting.stdout
    (network,) = project.containers("lab")[0]["NetworkSettings"]["Networks"].values()
    (details,) = json.loads(run("docker", "network", "inspect", network["NetworkID"]).stdout)
    assert details["Internal"]
    members = [each["Id"] for each in project.containers("jobs", "lab")]
    assert sorted(details["Containers"]) == sorted(members)
    refused = project.execute(
        "web", "python", "-c", GREET, network["IPAddress"], str(router["port"]), check=False
    )
    assert re.search("timed out|unreachable|refused", refused.stderr), refused


def finished_results(member, job_id):
    def ended():
        job = member.api(f"jobs/{job_id}")
        return job if job["state"] not in ("queued", "running") else None

    job = wait_for(ended, f"job {job_id}")
    assert job["state"] == "finished", job
    results = [member.api(f"results/{each}") for each in job["result_ids"]]
    assert sorted((each["tunnel"], each["direction"], each["status"]) for each in results) == [
        (tunnel, direction, "ok") for tunnel in ("none", "wireguard") for direction in ("download", "upload")
    ], results
    assert all(each["path_verified"] and LAB_NAME in each.values() for each in results), results
    return results


def check_doctor(project):
    examined = project.execute("web", "tunnelbench", "doctor", "--json", check=False)
    assert examined.returncode == 0, examined.stdout + examined.stderr
    for finding in json.loads(examined.stdout)["findings"]:
        if finding["outcome"] == "warning":
            print(f"         It warns: {finding['text']}")


def check_restart_after_a_crash(project):
    step("A web server that ends is started again")
    project.execute("web", "sh", "-c", "kill 1", check=False)

    def is_back():
        (web,) = project.containers("web")
        return web["RestartCount"] == 1 and web["State"]["Health"]["Status"] == "healthy"

    wait_for(is_back, "web", timeout_s=180)


def check_everything(project):
    password = check_plain_start(project)

    step("`up --scale jobs=2`, with the profiles lab and https")
    start_everything(project)
    tls = trust_caddy(project)
    member = operator(project, tls, password)
    check_https(project, tls, member)
    check_who_reaches_the_guests(project, member)
    step("The first job")
    (job,) = member.api("jobs")["items"]
    results = finished_results(member, job["id"])
    step("doctor")
    check_doctor(project)
    check_restart_after_a_crash(project)

    step("`down` and `up` keep the results, the session and the certificate")
    project.compose("down")
    start_everything(project)
    assert not printed_password(project)
    assert finished_results(member, job["id"]) == results

    step("A backup, `down --volumes` and a restore keep the results, the password and the keys")
    backup = project.folder / "backup.zip"
    with backup.open("wb") as file:
        project.execute("web", "tunnelbench", "backup", "-", stdout=file)
    project.remove()
    with backup.open("rb") as file:
        project.compose("run", "--rm", "-T", "prepare", "restore", "-", stdin=file)
    start_everything(project)
    member = operator(project, trust_caddy(project), password)
    assert finished_results(member, job["id"]) == results

    step("A job that `down` interrupts ends after `up`")
    second = member.api("jobs", {"testbed": "virtual-lab", "plan": "first"})["id"]
    wait_for(lambda: member.api(f"jobs/{second}")["trials_done"], "a trial")
    project.compose("stop")
    codes = {each["Name"]: each["State"]["ExitCode"] for each in project.containers()}
    assert 137 not in codes.values(), f"One had to be killed: {codes}"
    project.compose("down")
    start_everything(project)
    finished_results(member, second)
    check_doctor(project)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stand-ins", action="store_true", help="for with-stand-ins.sh")
    parser.add_argument("--only", choices=["build", "run"])
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with tempfile.TemporaryDirectory(prefix=f"{NAME}-") as folder:
        project = Project(Path(folder), stand_ins=options.stand_ins)
        project.compose("--profile=*", "config", "--quiet")
        if options.only != "run":
            step("Building the images")
            project.build()
        if options.only != "build":
            project.remove()
            try:
                check_everything(project)
            except Exception:
                print(project.compose("--profile=*", "logs", "--tail=25").stdout, file=sys.stderr)
                raise
            finally:
                project.remove()
            step("All is well")


if __name__ == "__main__":
    main()
