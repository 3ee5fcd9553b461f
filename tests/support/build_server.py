"""The local download server, with a stand-in for Attended Sysupgrade at the same address. It counts requests."""

import hashlib
import json
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import unquote

from workers.virtual_lab.download_server import LocalDownloads

BUILD_PATH = "/api/v1/build"


@dataclass(frozen=True)
class Response:
    status: int
    body: bytes = b""
    headers: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, status, **content):
        return cls(status, json.dumps({"status": status} | content).encode())

    def send(self, handler):
        handler.send_response(self.status)
        for name, value in {"Content-Length": str(len(self.body)), **self.headers}.items():
            handler.send_header(name, value)
        handler.end_headers()
        handler.wfile.write(self.body)


class BuildServer(LocalDownloads):
    def __init__(self, port=0):
        super().__init__(port)
        self.requests, self.build_requests, self._builds = Counter(), [], {}

    def serve(self, request):
        body, path = request.rfile.read(int(request.headers.get("Content-Length", 0))), unquote(request.path)
        with self.lock:
            self.requests[path] += 1
        self.answer(request.command, path, body).send(request)

    def answer(self, method, path, body):
        with self.lock:
            if (method, path) == ("POST", BUILD_PATH):
                return self._submit(body)
            if path.startswith(f"{BUILD_PATH}/"):
                unknown = Response.of(404, detail="No build has this hash")
                return self._builds.get(path.removeprefix(f"{BUILD_PATH}/"), unknown)
            return Response(200, self.files[path]) if path in self.files else Response(404)

    def _submit(self, body):
        try:
            request = json.loads(body)
            version, target, profile = (str(request[name]) for name in ("version", "target", "profile"))
            packages = [str(each) for each in request.get("packages", [])]
        except (ValueError, LookupError, TypeError):
            return Response.of(422, detail=[{"loc": ["body"], "msg": "Not a build request"}])
        self.build_requests.append(request)
        build = self.published.get((version, target))
        if build is None:
            return Response.of(400, detail=f"Unsupported version: {version}")
        # As upstream: a name means the last profile that lists it, even if it is another profile's id.
        meanings = {
            name.replace(",", "_"): id for id, names in build.profiles.items() for name in [*names, id]
        }
        if profile not in meanings:
            return Response.of(400, detail=f"Unsupported profile: {profile}")
        request_hash = hashlib.sha256(body).hexdigest()
        if request_hash in self._builds:
            return self._builds[request_hash]
        revision = request.get("version_code") or build.revision
        if revision == build.revision:
            self._builds[request_hash] = self._finish(build, meanings[profile], packages, request_hash)
        else:
            detail = f"Error: Received incorrect version {build.revision} (requested {revision})"
            self._builds[request_hash] = Response.of(500, detail=detail, stderr="", request_hash=request_hash)
        return Response.of(202, detail="queued", queue_position=0, request_hash=request_hash)

    def _finish(self, build, profile, packages, request_hash):
        """Nothing is built: the image is the published one."""
        described = build.describe(profile)
        self.files.update(
            {f"/store/{request_hash}/{each['name']}": build.image for each in described["images"]}
        )
        manifest = dict.fromkeys(packages, "stand-in") | dict(build.packages)
        names = {"id": profile, "bin_dir": request_hash, "request_hash": request_hash}
        return Response.of(200, detail="done", manifest=manifest, **build.heading, **described, **names)
