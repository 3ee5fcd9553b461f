"""The local download server, with the faults of real servers and networks."""

import time
from dataclasses import dataclass

import pytest

from backend.bench.openwrt.profiles import Router
from tests.support.build_server import BUILD_PATH, BuildServer, Response
from tests.support.tool_output import OUTSIDE

SAMPLES = OUTSIDE.parent / "openwrt/samples"
needs_samples = pytest.mark.skipif(
    not SAMPLES.is_dir(), reason="OpenWrt's own files are not beside the checkout"
)

X86 = Router("x86/64", "tunnelbench,virtual-router", "squashfs", efi=False)
IMAGE = "-combined.img.gz"
PORTAL = Response(200, b"<!DOCTYPE html>\n<html><body>Accept the terms to go online</body></html>")
_TRACEBACK = 'Traceback (most recent call last):\n  File "build.py", line 1, in build\nRuntimeError: '


def _failed(detail, stderr=""):
    return Response.of(500, detail=f"Error: {detail}", stderr=f"{stderr}\n{_TRACEBACK}{detail}\n")


ASU_FAULTS = {
    "queued": Response.of(202, detail="queued", queue_position=7, request_hash="a1"),
    "bad-profile": Response.of(400, detail="Unsupported profile: generic"),
    "new-version": Response.of(400, detail="Unsupported version: 24.10.9"),
    "expired": Response.of(404, detail="could not find provided request hash"),
    "bad-schema": Response.of(422, detail=[{"loc": ["body", "packages", 0], "msg": "String should match"}]),
    "missing-package": _failed("Impossible package selection", "Reading lists\nUnknown package 'kmod-fou'."),
    "feed-down": _failed("Impossible package selection", "*** Failed to download the package list"),
    "apk-feed-down": _failed(
        "Impossible package selection", "ERROR: Not continuing due to stale/unavailable repositories."
    ),
    "apk-feed-half-replaced": _failed(
        "Impossible package selection", "ERROR: iperf3-3.21-r1: package mentioned in index not found"
    ),
    "apk-missing-package": _failed(
        "Impossible package selection: missing (kmod-fou)",
        "ERROR: unable to select packages:\n  kmod-fou (no such package):",
    ),
    "too-large": _failed("Selected packages exceed device storage", "Image file x.bin is too big: 9 > 8"),
    "no-builder": _failed("Image not found: imagebuilder:x86-64-v24.10.9"),
    "wrong-revision": _failed("Received incorrect version r2-bbbbbbb (requested r1-aaaaaaa)"),
    "overloaded": Response.of(529, detail="server overload, queue contains too many build requests: 201"),
}


@dataclass(frozen=True)
class Unframed(Response):
    """No length, so only the closing of the connection ends it. `pause_s` follows each byte."""

    pause_s: float = 0

    def send(self, handler):
        handler.send_response(self.status)
        handler.end_headers()
        for byte in self.body:
            handler.wfile.write(bytes([byte]))
            time.sleep(self.pause_s)


class FaultyDownloads(BuildServer):
    """Faults name the end of a path, and last until `mend()` unless `times` is given."""

    def __init__(self, port=0):
        super().__init__(port)
        self._faults = []

    def answer(self, method, path, body):
        for fault in self._faults:
            if fault["matches"](path) and fault["times"] != 0:
                fault["times"] -= 1
                return fault["change"](lambda: BuildServer.answer(self, method, path, body))
        return super().answer(method, path, body)

    def mend(self):
        self._faults.clear()

    def respond(self, ending, response, times=-1):
        self._add(lambda path: path.endswith(ending), lambda usual: response, times)

    def alter(self, ending, change, times=-1):
        """`change` turns the file's bytes into others, or into a whole response."""

        def altered(usual):
            changed = change(usual().body)
            return changed if isinstance(changed, Response) else Response(200, changed)

        self._add(lambda path: path.endswith(ending), altered, times)

    def go_down(self, status=503):
        self.respond("", Response(status))

    def corrupt_images(self):
        self.alter((".img.gz", ".bin"), lambda image: bytes([image[0] ^ 1]) + image[1:])

    def forge_signatures(self):
        self.respond("sha256sums.sig", Response(200, self.sign(b"another file")))

    def truncate(self, ending, times=-1):
        self.alter(
            ending,
            lambda data: Response(200, data[: len(data) // 2], {"Content-Length": str(len(data))}),
            times,
        )

    def replace_before(self, ending, *build, **options):
        """Publish this build just before the next request for such a file is answered."""

        def replaced(usual):
            self.publish(*build, **options)
            return usual()

        self._add(lambda path: path.endswith(ending), replaced, 1)

    def fail_builds(self, fault, times=-1):
        """`fault` is a name in ASU_FAULTS."""
        self._add(lambda path: path.startswith(BUILD_PATH), lambda usual: ASU_FAULTS[fault], times)

    def requests_for(self, ending):
        return sum(count for path, count in self.requests.items() if path.endswith(ending))

    def _add(self, matches, change, times):
        self._faults.append({"matches": matches, "change": change, "times": times})


@pytest.fixture
def downloads():
    with FaultyDownloads() as server:
        yield server
