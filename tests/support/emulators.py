"""Google Cloud Storage, Azure and the Hub on loopback, each behind `FaultyS3`'s hook."""

import base64
import contextlib
import hashlib
import http.client
import json
import os
import socket
import subprocess
import sys
from urllib.parse import unquote

from werkzeug import Request, Response

from tests.support.runs import wait_for
from tests.support.s3 import FaultyS3
from tests.support.seaweed import is_open

AZURE_ACCOUNT, AZURE_KEY = "popout", base64.b64encode(b"popout-test-secret").decode()


def _free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextlib.contextmanager
def _behind_hook(port, line, **environment):
    @Request.application
    def forward(request):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as server:
            target = request.environ["RAW_URI"]
            server.request(request.method, target, request.get_data(), dict(request.headers))
            answer = server.getresponse()
            headers = [it for it in answer.getheaders() if it[0].lower() != "transfer-encoding"]
            return Response(iter([answer.read()]), answer.status, headers)

    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(line, env=os.environ | environment, **quiet) as process:
        try:
            wait_for(lambda: is_open(port) or process.poll() is not None)
            with FaultyS3(forward) as server:
                yield server
        finally:
            process.kill()


def gcs():
    port = _free_port()
    line = [sys.executable, "-m", "gcp_storage_emulator", "start", "--in-memory"]
    return _behind_hook(port, [*line, "--host=127.0.0.1", f"--port={port}"])


def azurite():
    port = _free_port()
    line = ["azurite-blob", "--inMemoryPersistence", "--disableTelemetry", "--skipApiVersionCheck"]
    line += ["--blobHost", "127.0.0.1", "--blobPort", str(port)]
    return _behind_hook(port, line, AZURITE_ACCOUNTS=f"{AZURE_ACCOUNT}:{AZURE_KEY}")


def hub(files):
    """The requests that read the dataset `ann/photos`. The Hub has no emulator."""

    def entry(name):
        if name not in files:
            return {"type": "directory", "path": name, "oid": "0"}
        oid = hashlib.sha1(files[name]).hexdigest()
        return {"type": "file", "path": name, "oid": oid, "size": len(files[name])}

    def below(folder):
        return [name for name in files if not folder or name.startswith(f"{folder}/")]

    @Request.application
    def answer(request):
        path = unquote(request.environ["RAW_URI"].partition("?")[0])
        if (name := path.removeprefix("/datasets/ann/photos/resolve/main/")) in files:
            data = files[name]
            return Response(data).make_conditional(request, True, len(data))
        found = None
        if path == "/api/datasets/ann/photos":
            found = {"id": "ann/photos"}
        elif path == "/api/datasets/ann/photos/paths-info/main":
            asked = request.json["paths"] if request.is_json else request.form.getlist("paths")
            asked = [asked] if isinstance(asked, str) else asked
            found = [entry(name) for name in asked if name in files or below(name)]
        elif path.startswith(tree := "/api/datasets/ann/photos/tree/main"):
            found = list(map(entry, below(path.removeprefix(tree).strip("/")))) or None
        if found is None:
            code = "EntryNotFound" if "ann/photos" in path else "RepoNotFound"
            return Response(status=404, headers={"X-Error-Code": code})
        return Response(json.dumps(found), content_type="application/json")

    return FaultyS3(answer)
