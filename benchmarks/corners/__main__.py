"""Every feature through the shell, Python and a submitted job, as one table of seconds.

python -m benchmarks.corners DATA/ECSSD --u2net u2net.onnx

It needs the `dev` extra, and SeaweedFS's `weed` on PATH.
"""

import argparse
import os
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

from benchmarks import u2net
from benchmarks.corners.cases import Cases
from benchmarks.corners.inputs import Inputs
from benchmarks.corners.interfaces import interface
from benchmarks.harness import Timing, by_fifths, figure, machine, print_markdown, timed
from tests.support.seaweed import KEYS, seaweedfs

GROUPS = ["sizes", "archive", "photos", "sources", "models", "scoring", "corrections", "training"]
INTERFACES = ["shell", "python", "job"]
Table = dict[str, dict[str, Timing]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a set of small photos, with images/ and masks/")
    parser.add_argument("--u2net", type=Path, required=True, help="rembg's u2net.onnx")
    parser.add_argument("--only", nargs="+", choices=GROUPS, default=GROUPS)
    parser.add_argument("--through", nargs="+", choices=INTERFACES, default=INTERFACES)
    options = parser.parse_args()
    data, table = options.data.resolve(), defaultdict[str, dict[str, Timing]](dict)
    figure("Machine", machine())
    with tempfile.TemporaryDirectory() as name, seaweedfs(Path(name, "s3")) as url:
        os.environ |= KEYS | {"AWS_ENDPOINT_URL": url}
        inputs = Inputs(tuple(sorted((data / "images").iterdir())), Path(name))
        for through in options.through:
            with interface(through) as do, tempfile.TemporaryDirectory() as scratch:
                cases = Cases(do, inputs, data, Path(scratch))
                cases.warm_up()
                for group in options.only:
                    for label, timing in getattr(cases, group)():
                        table[label][through] = timing
                        figure(f"{through}: {label}", f"{timing.seconds:.2f} s")
        _print_table(table, options.through)
        _print_targets(table, inputs, options.u2net)


def _print_table(table: Table, interfaces: list[str]) -> None:
    rows = [["Seconds", *interfaces, "Workers' MB"]]
    for label, timings in table.items():
        peak = max(timings["shell"].worker_megabytes, default=0) if "shell" in timings else 0
        seconds = [f"{timings[name].seconds:.1f}" for name in interfaces]
        rows.append([label, *seconds, f"{peak:.0f}" if peak else ""])
    print_markdown(rows)


def _print_targets(table: Table, inputs: Inputs, weights: Path) -> None:
    shell = {label: row["shell"] for label, row in table.items() if "shell" in row}
    figure("popout --help", f"{timed('--help').seconds:.2f} s")
    if archive := shell.get("50,000 thumbnails, `fast`"):
        figure("50,000: a worker's peak memory, by fifths", by_fifths(archive.worker_megabytes))
        figure("50,000: the driver's", by_fifths(archive.driver_megabytes))
    if "1 of 0.2 MP" not in shell:
        return
    for count in (1, 30):
        line = weights, inputs.folder(count), inputs.scratch / "u2net"
        theirs = timed(*line, program=[sys.executable, "-m", "benchmarks.u2net"]).seconds
        figure(f"U2-Net on {count}, with its start", f"{theirs:.2f} s")
    if large := shell.get("100 of 12 MP jpg: mask"):
        start = shell["1 of 0.2 MP"].seconds
        ratio = (large.seconds - start) / 99 / ((shell["1,000 of 0.2 MP"].seconds - start) / 999)
        figure("A 12 MP mask against a 0.2 MP one, start-up aside", f"{ratio:.1f}x")
        files = sorted(inputs.folder(24, "12 MP", "jpg").iterdir())
        network = u2net.U2Net(u2net.checked(weights), 1)
        theirs = len(files) / u2net.rate(network.write_cutout, files, inputs.scratch / "u2net")
        ours = shell["24 of 12 MP jpg: cutout"].seconds
        figure("24 cut-outs by U2-Net and Pillow, start-up aside", f"{theirs:.1f} s")
        figure("Against popout's, with its start", f"{theirs / ours:.1f}x")


if __name__ == "__main__":
    main()
