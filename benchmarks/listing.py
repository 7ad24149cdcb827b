"""A bucket of a million keys: how soon the first mask comes, and how long its listing takes.

python -m benchmarks.listing PHOTO [--keys N]

The server is the least of S3 that a run needs, in this process. Every key holds the same photo.
"""

import argparse
import asyncio
import bisect
import hashlib
import os
import subprocess
import sys
import threading
import time
from pathlib import Path

from aiohttp import web

from benchmarks.harness import POPOUT, figure, machine, timed
from tests.support.seaweed import KEYS

_NAMES = {
    "numbered": "in/{number:08}.jpg",
    "hashed": "in/{digest}.jpg",
    "a folder each": "in/{number}/photo.jpg",
}
_LIST = """
from popout.storage.location import Location
place = Location.of("s3://photos/in")
place.store.has_key_ranges = {cuts}
assert sum(1 for _ in place.files()) == {keys}
"""


class Bucket:
    def __init__(self, photo: bytes, delay: float) -> None:
        self._photo, self._delay = photo, delay
        self.fill("", 0)

    def fill(self, pattern: str, count: int) -> None:
        digests = (hashlib.md5(b"%d" % number).hexdigest() for number in range(count))
        self._keys = sorted(pattern.format(number=n, digest=it) for n, it in enumerate(digests))
        self._written: dict[str, bytes] = {}
        self.has_mask, self.requests = threading.Event(), 0

    async def answer(self, request: web.BaseRequest) -> web.Response:
        self.requests += 1
        await asyncio.sleep(self._delay)
        key, tag = request.path.removeprefix("/photos").lstrip("/"), {"ETag": '"1"'}
        if "list-type" in request.query:
            return web.Response(text=self._page(dict(request.query)))
        if request.method == "PUT":
            if "Expect" in request.headers:
                await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
            self._written[key] = await request.read()
            if key.endswith(".png"):
                self.has_mask.set()
            return web.Response(headers=tag)
        if request.method == "DELETE":
            self._written.pop(key, None)
            return web.Response(status=204)
        data = self._photo if key.endswith(".jpg") else self._written.get(key)
        return web.Response(body=data, headers=tag, status=404 if data is None else 200)

    def _page(self, query: dict[str, str]) -> str:
        prefix, limit = query["prefix"], int(query["max-keys"])
        keys = self._keys if prefix.startswith("in") else sorted(self._written)
        after = query.get("continuation-token") or query.get("start-after", "")
        start = max(bisect.bisect_right(keys, after), bisect.bisect_left(keys, prefix))
        found = [key for key in keys[start : start + limit + 1] if key.startswith(prefix)]
        entries = "".join(
            f"<Contents><Key>{key}</Key><LastModified>2027-01-01T00:00:00.000Z</LastModified>"
            f"<ETag>&quot;1&quot;</ETag><Size>{len(self._written.get(key, self._photo))}</Size>"
            "<StorageClass>STANDARD</StorageClass></Contents>"
            for key in found[:limit]
        )
        more = len(found) > limit
        token = f"<NextContinuationToken>{found[limit - 1]}</NextContinuationToken>" if more else ""
        truncated = f"<IsTruncated>{str(more).lower()}</IsTruncated>"
        return f"<ListBucketResult>{truncated}{token}{entries}</ListBucketResult>"

    def serve(self) -> str:
        loop = asyncio.new_event_loop()

        async def start() -> asyncio.Server:
            return await loop.create_server(web.Server(self.answer), "127.0.0.1", 0)

        port = loop.run_until_complete(start()).sockets[0].getsockname()[1]
        threading.Thread(target=loop.run_forever, daemon=True).start()
        return f"http://127.0.0.1:{port}"


def first_mask(bucket: Bucket, engine: str) -> float:
    began = time.perf_counter()
    line = [*POPOUT, "run", "s3://photos/in", "s3://photos/out", "--engine", engine]
    with subprocess.Popen(line, stderr=subprocess.DEVNULL) as process:
        while not bucket.has_mask.wait(0.01):
            assert process.poll() is None, "the run failed"
        seconds = time.perf_counter() - began
        process.terminate()
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photo", type=Path)
    parser.add_argument("--keys", type=int, default=1_000_000)
    parser.add_argument("--delay", type=float, default=0.03, help="seconds")
    parser.add_argument("--engine", default="auto")
    options = parser.parse_args()
    figure("Machine", machine())
    bucket = Bucket(options.photo.read_bytes(), options.delay)
    os.environ |= KEYS | {"AWS_ENDPOINT_URL": bucket.serve()}
    for name, pattern in _NAMES.items():
        for cuts in (False, True) if name == "numbered" else (True,):
            bucket.fill(pattern, options.keys)
            code = _LIST.format(cuts=cuts, keys=options.keys)
            seconds = timed("-c", code, program=[sys.executable]).seconds
            how = "listed" if cuts else "listed in one stream"
            figure(
                f"{options.keys:,} keys, {name}: {how}",
                f"{seconds:.1f} s, {bucket.requests:,} requests",
            )
        figure("  the first mask of a run", f"{first_mask(bucket, options.engine):.1f} s")


if __name__ == "__main__":
    main()
