"""A web server on loopback, with all the ways in which real ones misbehave."""

import contextlib
import http.server
import re
import threading
from urllib.parse import unquote

from tests.support.photos import jpeg


class Site(http.server.ThreadingHTTPServer):
    """Serves `files`, and otherwise photos: the last `=DIGITS` of a query chooses which.

    `answers` holds, by path, the statuses and headers to give first, one a request.
    """

    request_queue_size = 256

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files, self.answers, self.requests = {}, {"/busy.jpg": [(429, {})] * 2}, []
        self.released = threading.Event()
        """Ends the wait of `/held`, and of what never ends by itself."""

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.released.set()
        self.shutdown()
        self.server_close()


class _Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append((self.path, self.headers))
        with contextlib.suppress(ConnectionError):
            self._answer(self.server, self.path.partition("?")[0])

    def _answer(self, site, path):
        body = site.files.get(unquote(path))
        body = body or jpeg(int([1, *re.findall(r"=(\d+)(?:&|$)", self.path)][-1]))
        status, headers = {"/gone.jpg": 404, "/private.jpg": 403}.get(path, 200), {}
        if site.answers.get(path):
            status, headers = site.answers[path].pop(0)
        if path.startswith("/signed") and "hush" not in self.path:
            status = 403
        if path == "/held":
            site.released.wait()
        if path in ("/drip", "/cut"):
            headers = {"Content-Length": 10**8}
        if path == "/webcam":
            headers = {"Content-Type": "multipart/x-mixed-replace; boundary=frame"}
        if path.endswith(".parquet") and status == 200:
            first, last = re.findall(r"\d+", self.headers.get("Range", f"0-{len(body)}"))
            body = body[int(first) : int(last) + 1]
            status, headers = 206 if "Range" in self.headers else 200, {"Content-Length": len(body)}
        self.send_response(status)
        for header in headers.items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(b"<html>" + body if path == "/page" else body)
        while path in ("/drip", "/webcam", "/page") and not site.released.wait(0.02):
            self.wfile.write(b"x")
        while path == "/endless" and not site.released.is_set():
            self.wfile.write(bytes(2**20))

    def log_message(self, *arguments):
        pass
