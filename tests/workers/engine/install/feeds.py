"""Feeds for the stand-ins of opkg and apk, served on the test's own loopback."""

import gzip
import hashlib
import io
import random
import tarfile
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KERNEL = "kernel (= 6.1.0-1-lab)"


def init_script(name: str, *, before_start: str = ":", stop: str = "") -> bytes:
    stop = stop or f'kill "$(cat /var/run/{name}.pid)" && rm /var/run/{name}.pid'
    return f"""#!/bin/sh
case $1 in
enable) mkdir -p /etc/rc.d && ln -sf ../init.d/{name} /etc/rc.d/S90{name} ;;
disable) rm -f /etc/rc.d/S90{name} ;;
enabled) [ -L /etc/rc.d/S90{name} ] ;;
start)
    {before_start}
    echo started >/var/run/{name}.history
    tail -f /dev/null >/dev/null 2>&1 &
    echo $! >/var/run/{name}.pid
    ;;
stop) {stop} ;;
esac
""".encode()


def boot_script(name: str) -> bytes:
    """As OpenSSL's: it sets something up, and leaves nothing running."""
    return f"""#!/bin/sh
case $1 in
enable) mkdir -p /etc/rc.d && ln -sf ../init.d/{name} /etc/rc.d/S13{name} ;;
disable) rm -f /etc/rc.d/S13{name} ;;
enabled) [ -L /etc/rc.d/S13{name} ] ;;
start) echo configured >/var/run/{name}.cnf ;;
esac
""".encode()


class Feed(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.address = f"http://127.0.0.1:{self.server_port}/base"
        self.files, self.redirects, self.requests, self._entries = {}, {}, [], {}
        self.declares_length = True

    def add(self, name, *, version="1.0-1", depends="libc", size=1000, service=None, fields=None, files=None):
        files = {f"usr/share/lab-{name}/data": random.Random(name).randbytes(size)} | (files or {})
        if service:
            files[f"etc/init.d/{name}"] = service
        buffer = io.BytesIO()
        with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
            for path, content in files.items():
                member = tarfile.TarInfo(path)
                member.size, member.mode = len(content), 0o755
                archive.addfile(member, io.BytesIO(content))
        file, content = f"{name}_{version}.pkg", buffer.getvalue()
        self.files[f"/base/{file}"] = content
        self._entries[name] = {
            "Package": name,
            "Version": version,
            "Depends": depends,
            "Installed-Size": size + 10240,
            "Filename": file,
            "Size": len(content),
            "SHA256sum": hashlib.sha256(content).hexdigest(),
        } | (fields or {})
        index = "\n".join(
            "".join(f"{key}: {value}\n" for key, value in entry.items()) for entry in self._entries.values()
        ).encode()
        signature = hashlib.sha256(index).hexdigest().encode() + b"\n"
        self.files["/base/Packages.gz"] = gzip.compress(index)
        self.files["/base/Packages.sig"] = signature
        self.files["/base/packages.adb"] = signature + index

    @property
    def downloads(self) -> list[str]:
        return [path for path in self.requests if path.endswith(".pkg")]


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        feed = self.server
        feed.requests.append(self.path)
        if self.path in feed.redirects:
            self.send_response(302)
            self.send_header("Location", feed.redirects[self.path])
            self.end_headers()
        elif self.path in feed.files:
            self.send_response(200)
            if feed.declares_length:
                self.send_header("Content-Length", str(len(feed.files[self.path])))
            self.end_headers()
            self.wfile.write(feed.files[self.path])
        else:
            self.send_error(404)

    def log_message(self, *arguments):
        pass


@contextmanager
def running_feed():
    with Feed() as feed:
        threading.Thread(target=feed.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield feed
        finally:
            feed.shutdown()
