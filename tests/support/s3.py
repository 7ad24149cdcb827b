"""moto on loopback, behind a hook that can make any request fail."""

import logging
import socket
import threading

from moto.server import DomainDispatcherApplication, create_backend_app
from werkzeug.serving import make_server

DROP = "drop"


class FaultyS3:
    """`fault(method, path)` returns None, DROP, or an HTTP status with an S3 error code."""

    fault = None

    def __enter__(self):
        logging.getLogger("werkzeug").setLevel(logging.CRITICAL)
        self._moto = DomainDispatcherApplication(create_backend_app)
        self._server = make_server("127.0.0.1", 0, self._answer, threaded=True)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *error):
        self._server.shutdown()

    def _answer(self, environ, start_response):
        fault = self.fault and self.fault(environ["REQUEST_METHOD"], environ["PATH_INFO"])
        if fault is None:
            return self._moto(environ, start_response)
        if fault == DROP:
            environ["werkzeug.socket"].shutdown(socket.SHUT_RDWR)
            raise ConnectionError
        status, code = fault
        start_response(f"{status} Error", [("Content-Type", "application/xml")])
        return [f"<Error><Code>{code}</Code><Message>{code}</Message></Error>".encode()]
