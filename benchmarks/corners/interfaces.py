"""One piece of work as a shell command, a Python call or a submitted job."""

import contextlib
import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from unittest import mock

import popout
from benchmarks.harness import POPOUT, Timing, timed
from cluster.local import local_cluster
from popout.executors.cores import available_cores

Do = Callable[..., Timing]
"""Takes a command's name, its arguments, and its options as keywords."""

_SUBMIT = Path(__file__).parents[2] / "cluster/jobs/submit"


def _as_words(program: list[str], watch: bool) -> Do:
    def do(command: str, *arguments: object, **options: object) -> Timing:
        flags = [word for name, value in options.items() for word in (f"--{name}", value)]
        return timed(*command.split(), *arguments, *flags, program=program, watch=watch)

    return do


def _as_call(command: str, *arguments: object, **options: object) -> Timing:
    function = getattr(popout, {"eval": "evaluate"}.get(command, command.replace(" ", "_")))
    began = time.perf_counter()
    function(*arguments, **options, **({"progress": False} if command == "run" else {}))
    return Timing(time.perf_counter() - began, [], [])


@contextlib.contextmanager
def interface(name: str) -> Iterator[Do]:
    """A job's cluster has a node for each core. They stay up once the first job has them."""
    if name == "job":
        with (
            local_cluster(available_cores(), idle=3600) as reach,
            mock.patch.dict(os.environ, reach),
        ):
            yield _as_words([str(_SUBMIT)], watch=False)
    else:
        yield _as_call if name == "python" else _as_words(POPOUT, watch=True)
