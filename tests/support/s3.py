"""moto on loopback, behind a hook that can make any request fail."""

import contextlib
import itertools
import logging
import socket
import threading

from moto.server import DomainDispatcherApplication, create_backend_app
from werkzeug.serving import make_server

DROP = "drop"


class FaultyS3:
    """`fault(method, path)` returns None, DROP, or an HTTP status with an S3 error code."""

    fault = None
    watch = None
    """`watch(method, target, client)` is told of each request first. The target has its query."""

    def __init__(self, application=None):
        """Another WSGI application may take moto's place."""
        self._application = application or DomainDispatcherApplication(create_backend_app)

    def __enter__(self):
        logging.getLogger("werkzeug").setLevel(logging.CRITICAL)
        self._server = make_server("127.0.0.1", 0, self._answer, threaded=True)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *error):
        self._server.shutdown()

    @contextlib.contextmanager
    def also_on(self, listening):
        """Answer on another socket too."""
        host, port = listening.getsockname()
        server = make_server(host, port, self._answer, threaded=True, fd=listening.fileno())
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://{host}:{port}"
        finally:
            server.shutdown()

    @contextlib.contextmanager
    def holding(self, method, part, after=0):
        """Stall the requests of this method whose path has `part`, from so many on.

        So work stays unfinished for as long as a test needs. Yields an event that is set by the
        first such request. On its `release`, or at the end, the stalled requests are refused as
        throttled, and live clients ask again.
        """
        seen, reached, released = itertools.count(), threading.Event(), threading.Event()
        before = self.fault

        def stall(*request):
            if request[0] == method and part in request[1] and next(seen) >= after:
                reached.set()
                released.wait()
                return 503, "SlowDown"
            return before and before(*request)

        def release():
            self.fault = before
            released.set()

        self.fault, reached.release = stall, release
        try:
            yield reached
        finally:
            release()

    def _answer(self, environ, start_response):
        if self.watch:
            self.watch(environ["REQUEST_METHOD"], environ["RAW_URI"], environ["REMOTE_ADDR"])
        fault = self.fault and self.fault(environ["REQUEST_METHOD"], environ["PATH_INFO"])
        if fault is None:
            return self._application(environ, start_response)
        if fault == DROP:
            environ["werkzeug.socket"].shutdown(socket.SHUT_RDWR)
            raise ConnectionError
        status, code = fault
        start_response(f"{status} Error", [("Content-Type", "application/xml")])
        if environ["REQUEST_METHOD"] == "HEAD":  # aiohttp refuses a body, if it arrives in time.
            return []
        return [f"<Error><Code>{code}</Code><Message>{code}</Message></Error>".encode()]
