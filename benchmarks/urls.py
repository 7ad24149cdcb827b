"""A list of URLs on a slow and partly dead loopback server, beside the same photos on disk.

python -m benchmarks.urls IMAGES [--copies N] [--img2dataset PROGRAM]

The server shares the cores with the run, so the ratio is also given with its CPU time taken off.
"""

import argparse
import asyncio
import multiprocessing
import os
import random
import socket
import tempfile
from pathlib import Path

import psutil
from aiohttp import web

import popout
from benchmarks.harness import figure, machine, timed
from popout.executors.cores import available_cores
from popout.sources.http.options import DownloadOptions

_DELAY_S, _DEAD, _HANGING = 0.2, 0.2, 0.01


def serve(listening: socket.socket, photos: list[Path]) -> None:
    contents = [photo.read_bytes() for photo in photos]

    async def answer(request: web.Request) -> web.Response:
        kind, number = request.match_info["kind"], int(request.match_info["number"])
        await asyncio.sleep(3600 if kind == "hanging" else _DELAY_S)
        if kind == "dead":
            return web.Response(status=404)
        return web.Response(body=contents[number % len(contents)], content_type="image/jpeg")

    application = web.Application()
    application.router.add_get("/{kind}/{number}.jpg", answer)
    web.run_app(application, sock=listening, print=None, access_log=None, backlog=1024)


def entries(port: int, photos: int) -> list[str]:
    total = photos / (1 - _DEAD - _HANGING)
    counts = {"photo": photos, "dead": round(total * _DEAD), "hanging": round(total * _HANGING)}
    urls = [
        f"http://127.0.0.1:{port}/{kind}/{number}.jpg"
        for kind, count in counts.items()
        for number in range(count)
    ]
    random.Random(0).shuffle(urls)
    return urls


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", type=Path)
    parser.add_argument("--copies", type=int, default=3, help="how often each photo is listed")
    parser.add_argument("--engine", default="auto", help="as for `popout run`")
    parser.add_argument("--img2dataset", help="its program, in an environment of its own")
    options = parser.parse_args()
    figure("Machine", machine())
    photos = sorted(options.images.resolve().iterdir())
    count, listening = len(photos) * options.copies, socket.create_server(("127.0.0.1", 0))
    server = multiprocessing.Process(target=serve, args=(listening, photos), daemon=True)
    server.start()

    def rates(*arguments: object, **program: list[str]) -> tuple[float, float]:
        """Give the photos a second, and the same with the server's time taken off."""
        before = sum(psutil.Process(server.pid).cpu_times()[:2])
        seconds = timed(*arguments, **program).seconds
        spent = sum(psutil.Process(server.pid).cpu_times()[:2]) - before
        return count / seconds, count / (seconds - spent / available_cores())

    with tempfile.TemporaryDirectory() as name:
        scratch, urls = Path(name), entries(listening.getsockname()[1], count)
        (listed := scratch / "urls.txt").write_text("\n".join(urls))
        (folder := scratch / "photos").mkdir()
        for number, photo in enumerate(photos * options.copies):
            (folder / f"{number}.jpg").symlink_to(photo)
        flags = "--model", "fast", "--write", "none", "--engine", options.engine
        timed("run", photos[0], scratch / "first-use", *flags[:4])
        disk = count / timed("run", folder, scratch / "disk", *flags).seconds
        figure(f"On disk, {count:,} photos", f"{disk:.1f} a second")
        whole, aside = rates("run", listed, scratch / "web", *flags)
        found = popout.status(scratch / "web")
        figure(f"From {len(urls):,} URLs", f"{whole:.1f} a second: {whole / disk:.0%}")
        figure("The server's CPU time aside", f"{aside:.1f} a second: {aside / disk:.0%}")
        figure("Rows", f"{found.ok:,} ok; {found.failures}")
        if options.img2dataset:
            os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"
            cores = available_cores()
            whole, aside = rates(
                *(f"--url_list={listed}", f"--output_folder={scratch / 'peer'}"),
                *("--output_format=dummy", f"--processes_count={cores}"),
                f"--number_sample_per_shard={-(-len(urls) // cores)}",
                f"--thread_count={DownloadOptions().host_limit // cores}",
                program=[options.img2dataset],
            )
            figure("img2dataset, with as many requests at once", f"{whole:.1f} a second")
            figure("The server's CPU time aside", f"{aside:.1f} a second")


if __name__ == "__main__":
    main()
