"""A stand-in for OpenWrt's download server, on loopback."""

import hashlib
import json
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, Self
from urllib.parse import unquote

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from backend.bench.openwrt import usign
from backend.bench.openwrt.profiles import is_generic
from backend.bench.openwrt.versions import directory_of, is_release, order_key, series_of


@dataclass(frozen=True)
class Published:
    version: str
    revision: str
    image: bytes
    target: str = "x86/64"
    profiles: Mapping[str, Sequence[str]] = field(default_factory=lambda: {"generic": ()})
    """Each id's board names."""
    filesystem: str | None = None
    """Without one, it is offered as squashfs and ext4."""
    packages: Mapping[str, str] = field(default_factory=dict)

    @property
    def folder(self) -> str:
        return f"/{directory_of(self.version)}/targets/{self.target}"

    @property
    def heading(self) -> dict[str, Any]:
        names = {"target": self.target, "version_number": self.version, "version_code": self.revision}
        return {"metadata_version": 1} | names

    def describe(self, profile: str) -> dict[str, Any]:
        # As upstream: a main snapshot keeps its file names, and a branch snapshot's hold the revision.
        release = f"{self.version}-" if is_release(self.version) else f"{self.version}-{self.revision}-"
        prefix = "" if series_of(self.version) is None else release.lower()
        stem = f"openwrt-{prefix}{self.target.replace('/', '-')}-{profile}"
        kinds = ["combined.img.gz", "combined-efi.img.gz"] if is_generic(self.target) else ["sysupgrade.bin"]
        sha256 = hashlib.sha256(self.image).hexdigest()
        images = [
            {"name": f"{stem}-{filesystem}-{kind}", "type": kind.partition(".")[0], "filesystem": filesystem}
            for filesystem in ([self.filesystem] if self.filesystem else ["squashfs", "ext4"])
            for kind in kinds
        ]
        return {
            "titles": [{"title": profile.replace("_", " ")}],
            "supported_devices": list(self.profiles[profile]),
            "images": [each | {"sha256": sha256, "size": len(self.image)} for each in images],
        }


class LocalDownloads:
    """Serves from `start()` to `stop()`, or inside `with`."""

    def __init__(self, port: int = 0) -> None:
        self.files: dict[str, bytes] = {}
        self._port = port
        self.lock = threading.RLock()
        self._signer = Ed25519PrivateKey.generate()
        material = self._signer.public_key().public_bytes_raw()
        self.key = usign.PublicKey(hashlib.sha256(material).hexdigest()[:16], material)
        self._releases: set[str] = set()
        self.published: dict[tuple[str, str], Published] = {}
        self._server: ThreadingHTTPServer | None = None
        self._list_versions()

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self._port}"

    def start(self) -> Self:
        self._server = ThreadingHTTPServer(("127.0.0.1", self._port), _handler_for(self))
        self._port = self._server.server_port
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def stop(self) -> None:
        if self._server:
            self._server.shutdown()
            self._server.server_close()
            self._server = None

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *error: object) -> None:
        self.stop()

    def write_key(self, folder: Path) -> Path:
        """Make the folder trust this server."""
        folder.mkdir(parents=True, exist_ok=True)
        path = folder / self.key.id
        path.write_bytes(usign.pack(self.key.id, self.key.material, "tunnelbench's local download server"))
        return path

    def sign(self, message: bytes) -> bytes:
        return usign.pack(self.key.id, self._signer.sign(message), "signed by the local download server")

    def announce(self, version: str) -> None:
        """List a release or a candidate, built or not. A branch's snapshots are found through its releases."""
        with self.lock:
            self._releases.add(version)
            self._list_versions()

    def publish(
        self, version: str, revision: str, image: bytes, *, signed: bool = True, **details: Any
    ) -> Published:
        """Replaces the version's earlier build for that target. `details` are those of Published."""
        build = Published(version, revision, image, **details)
        described = {id: build.describe(id) for id in build.profiles}
        files = {each["name"]: image for profile in described.values() for each in profile["images"]}
        files["profiles.json"] = json.dumps(build.heading | {"profiles": described}).encode()
        files["version.buildinfo"] = f"{revision}\n".encode()
        lines = [f"{hashlib.sha256(data).hexdigest()} *{name}\n" for name, data in sorted(files.items())]
        # As upstream, which never drops the lines of older kernels' modules.
        earlier = self.files.get(f"{build.folder}/sha256sums", b"").splitlines(keepends=True)
        files["sha256sums"] = (
            b"".join(each for each in earlier if b" *kmods/" in each) + "".join(lines).encode()
        )
        if signed:
            files["sha256sums.sig"] = self.sign(files["sha256sums"])
        with self.lock:
            for path in [each for each in self.files if each.startswith(f"{build.folder}/")]:
                del self.files[path]
            self.files.update({f"{build.folder}/{name}": data for name, data in files.items()})
            self.published[version, build.target] = build
            self._list_profiles(version)
            if is_release(version):
                self.announce(version)
        return build

    def serve(self, request: BaseHTTPRequestHandler) -> None:
        with self.lock:
            content = self.files.get(unquote(request.path))
        request.send_response(404 if content is None else 200)
        request.send_header("Content-Length", str(len(content or b"")))
        request.end_headers()
        request.wfile.write(content or b"")

    def _list_versions(self) -> None:
        listed = sorted(self._releases, key=order_key, reverse=True)
        finals = [each for each in listed if "-rc" not in each]
        stable = next(iter(finals), "")
        listing = {
            "stable_version": stable,
            "oldstable_version": next((each for each in finals if series_of(each) != series_of(stable)), ""),
            "upcoming_version": next((each for each in listed[:1] if each != stable), ""),
            "versions_list": listed,
        }
        self.files["/.versions.json"] = json.dumps(listing).encode()

    def _list_profiles(self, version: str) -> None:
        builds = [each for each in self.published.values() if each.version == version]
        profiles = [{"id": id, "target": build.target} for build in builds for id in build.profiles]
        overview = {"release": version, "profiles": profiles}
        self.files[f"/{directory_of(version)}/.overview.json"] = json.dumps(overview).encode()


def _handler_for(downloads: LocalDownloads) -> type[BaseHTTPRequestHandler]:
    class Handler(BaseHTTPRequestHandler):
        timeout = 30

        def do_GET(self) -> None:
            with suppress(ConnectionError):
                downloads.serve(self)

        do_POST = do_GET

        def log_message(self, format: str, *args: Any) -> None:
            """The terminal is the demo's."""

    return Handler
