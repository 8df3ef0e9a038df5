"""The report's page, served on loopback and kept up to date."""

import contextlib
import hashlib
import json
import threading
import time
from collections.abc import Sequence
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from ..errors import SettingError
from . import page
from .records import find_records
from .reporting import title_of
from .results import analyse

SHARE = 0.1  # of a core that reading the runs may take


class Dashboard(ThreadingHTTPServer):
    """It serves the page, its data, and the videos and pictures that the data names: no path."""

    def __init__(
        self, folders: Sequence[str | Path], port: int = 0, target: float | None = None
    ) -> None:
        self.folders, self.target = folders, target
        self.media: dict[str, Path] = {}
        self._lock, self._data, self._stale = threading.Lock(), b"", 0.0
        self.data()
        try:
            super().__init__(("127.0.0.1", port), _Handler)
        except (OSError, OverflowError) as error:
            raise SettingError(f"cannot listen on port {port}: {error}") from None
        self.url = f"http://127.0.0.1:{self.server_port}/"

    def data(self) -> bytes:
        with self._lock:
            if (start := time.monotonic()) >= self._stale:
                records, problems = find_records(self.folders)
                results = analyse(records, self.target, problems)
                data = page.page_data(results, title_of(self.folders), self._link)
                self._data = json.dumps(data, allow_nan=False).encode()
                self._stale = start + (time.monotonic() - start) / SHARE
            return self._data

    def _link(self, file: Path) -> str:
        name = f"/media/{hashlib.sha256(bytes(file)).hexdigest()[:24]}"
        self.media[name] = file
        return name


class _Handler(BaseHTTPRequestHandler):
    server: Dashboard

    def do_GET(self) -> None:
        # Another site's name could be made to resolve to this address.
        if self.headers.get("Host", "").split(":")[0] not in ("127.0.0.1", "localhost"):
            return self.send_error(403)
        try:
            if self.path == "/":
                content, kind = page.html(None), "text/html"
            elif self.path == "/data.json":
                content, kind = self.server.data(), "application/json"
            else:
                file = self.server.media[self.path]
                content, kind = file.read_bytes(), page.TYPES[file.suffix.lower()]
        except (KeyError, OSError, ValueError):
            return self.send_error(404)
        with contextlib.suppress(ConnectionError):
            self.send_response(200)
            self.send_header("Content-Type", kind)
            self.send_header("Content-Length", str(len(content)))
            self.send_header("X-Content-Type-Options", "nosniff")
            self.send_header("Cache-Control", "no-store")
            self.end_headers()
            self.wfile.write(content)
        return None

    def log_message(self, *_: Any) -> None:
        """A request is not news."""
