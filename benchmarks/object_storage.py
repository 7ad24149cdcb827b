"""S3 to S3, with a delay on each request, beside disk to disk.

python -m benchmarks.object_storage IMAGES [--model NAME]

It needs SeaweedFS's `weed` on PATH. The server and the delay share the cores with the run, so
the ratio is also given with their CPU time taken off.
"""

import argparse
import asyncio
import os
import tempfile
import threading
import time
from pathlib import Path

import psutil

from benchmarks.harness import figure, machine, timed
from popout.executors.cores import available_cores
from popout.storage.location import Location, prefetch
from tests.support.seaweed import KEYS, seaweedfs


def delaying_proxy(port: int, delay: float) -> int:
    """Holds back the start of each request to `port`. Returns the port to use instead."""

    async def relay(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        while data := await reader.read(2**18):
            if data.startswith((b"GET /", b"PUT /", b"HEAD /", b"POST /", b"DELETE /")):
                await asyncio.sleep(delay)
            writer.write(data)
            await writer.drain()
        writer.close()

    async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        answers, requests = await asyncio.open_connection("127.0.0.1", port)
        await asyncio.gather(
            relay(reader, requests), relay(answers, writer), return_exceptions=True
        )

    loop = asyncio.new_event_loop()
    server = loop.run_until_complete(asyncio.start_server(serve, "127.0.0.1", 0))
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return server.sockets[0].getsockname()[1]


def client_milliseconds(place: Location, data: bytes, count: int = 500) -> list[float]:
    """The CPU time of one PUT and one GET: popout's, and that of s3fs."""

    def through_popout(number: int) -> None:
        (file := place / f"a{number}").write(data)
        file.read()

    def through_s3fs(number: int) -> None:
        place.fs.pipe_file(path := f"{place.path}/b{number}", data)
        place.fs.cat_file(path)

    spent = []
    for pair in (through_popout, through_s3fs):
        before = time.process_time()
        list(prefetch(pair, range(count), 4, 4))
        spent.append(1000 * (time.process_time() - before) / count)
    return spent


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", type=Path)
    parser.add_argument("--delay", type=float, default=0.03, help="seconds")
    parser.add_argument("--model", default="default")
    options = parser.parse_args()
    figure("Machine", machine())
    files = sorted(options.images.iterdir())
    with tempfile.TemporaryDirectory() as scratch, seaweedfs(Path(scratch, "s3")) as url:
        os.environ |= KEYS | {"AWS_ENDPOINT_URL": url}
        bucket = Location.of("s3://photos")
        bucket.fs.mkdir(bucket.path)
        list(prefetch(lambda file: (bucket / "in" / file.name).write(file.read_bytes()), files))
        ours, theirs = client_milliseconds(bucket / "probe", files[0].read_bytes())
        port = delaying_proxy(int(url.rpartition(":")[2]), options.delay)
        os.environ["AWS_ENDPOINT_URL"] = f"http://127.0.0.1:{port}"
        (server,) = psutil.Process().children()

        def server_seconds() -> float:
            return sum(server.cpu_times()[:2]) + time.process_time()

        disk = timed("run", options.images, Path(scratch, "out"), "--model", options.model).seconds
        before = server_seconds()
        s3 = timed("run", bucket / "in", bucket / "out", "--model", options.model).seconds
        spent = server_seconds() - before
    figure(f"Disk to disk, {len(files):,} images", f"{disk:.1f} s")
    figure(
        f"S3 to S3, {options.delay * 1000:.0f} ms added to each request",
        f"{s3:.1f} s: {disk / s3:.0%}",
    )
    figure("CPU time of a PUT and a GET", f"{ours:.1f} ms; through s3fs {theirs:.1f} ms")
    figure("CPU time of the server and the delay", f"{spent:.1f} s")
    figure("S3 to S3, that time aside", f"{disk / (s3 - spent / available_cores()):.0%}")


if __name__ == "__main__":
    main()
