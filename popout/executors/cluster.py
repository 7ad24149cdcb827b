"""Joining a Ray cluster quietly, or starting a private one on this machine."""

import logging
import os
import secrets
import signal
import socket
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from urllib.parse import urlsplit

from popout.errors import PopoutError
from popout.executors.cores import available_cores
from popout.executors.nodes import PRIVATE
from popout.executors.notices import collecting_notices
from popout.executors.ray_internals import (
    off_the_network,
    overridden,
    without_crash_handlers,
    without_worker_notices,
)
from popout.storage.urls import without_secrets

LOCAL_SETTINGS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "",
    # Keeps every server on loopback, and stops the probe for this machine's public address.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    # Short of memory, Ray would kill the actor and retry for ever. The kernel kills its sandbox,
    # and the image that is too large becomes a failed row.
    "RAY_memory_monitor_refresh_ms": "0",
    # Nothing reads these metrics, and the thread that exports them would outlive Ray.
    "RAY_enable_metrics_collection": "0",
    "RAY_enable_open_telemetry": "0",
    "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
}


def cluster_address(address: str | None) -> str | None:
    """Choose the cluster to join: the one asked for, or else RAY_ADDRESS, which a job has."""
    if address and "://" in address:
        raise PopoutError(
            "--address takes the head's HOST:PORT or `auto`, on a node of the cluster.\n"
            f"From elsewhere: ray job submit --address {without_secrets(address)} -- popout ..."
        )
    # A URL there is meant for `ray job`, and says nothing of where this command should run.
    address = address or os.environ.get("RAY_ADDRESS", "")
    return None if address in ("", "local") or "://" in address else address


def in_ray() -> bool:
    """Tell whether the caller has initialised Ray. It is not imported just to ask."""
    return "ray" in sys.modules and bool(sys.modules["ray"].is_initialized())


@contextmanager
def ray_session(cores: int | None = None, address: str | None = None) -> Iterator[None]:
    """Use the caller's Ray if there is one, else the cluster at `address`, else a private Ray.

    Work uses at most `cores`. Whatever is changed in this process is put back afterwards.
    """
    import ray
    import ray.data
    import ray.exceptions

    with ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings())
        warnings.filterwarnings("ignore", module="ray")
        for logger in map(logging.getLogger, ("ray", "ray.data", "ray.train")):
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.CRITICAL)
        if not ray.is_initialized():
            if cluster := cluster_address(address):
                _join(stack, cluster)
            else:
                _start_private_ray(stack, min(cores or 2**31, available_cores()))
        context = ray.data.DataContext.get_current()
        settings: dict[str, Any] = {
            "enable_progress_bars": False,
            "print_on_execution_start": False,
        }
        if cores:
            limits = ray.data.ExecutionResources.for_limits(cpu=cores)
            settings["execution_options"] = ray.data.ExecutionOptions(limits)
        stack.enter_context(overridden(context, **settings))
        try:
            with collecting_notices():
                yield
        except ray.exceptions.RayError as error:
            if isinstance(cause := getattr(error, "cause", None), PopoutError):
                raise cause from None
            raise PopoutError(
                f"Ray stopped: {without_secrets(str(error))}\n"
                "Finished work is kept, and the same command continues."
            ) from error


def _join(stack: ExitStack, address: str) -> None:
    import ray.exceptions

    try:
        if address != "auto":  # Ray itself would try a closed port for minutes.
            parts = urlsplit(f"//{address}")
            socket.create_connection((parts.hostname, parts.port or 0), timeout=10).close()
        _init(stack, address=address)
    except (OSError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
        raise PopoutError(
            f"cannot join the Ray cluster at {address}: {error}\n"
            "Run this on one of its nodes, with its token, or pass --address local."
        ) from error


def _start_private_ray(stack: ExitStack, cores: int) -> None:
    # A token for this run alone. Left to itself, Ray writes one into the user's home.
    stack.enter_context(_environment(LOCAL_SETTINGS | {"RAY_AUTH_TOKEN": secrets.token_hex(32)}))
    stack.enter_context(off_the_network())
    _init(stack, address="local", num_cpus=cores, include_dashboard=False, labels={PRIVATE: "true"})


def _init(stack: ExitStack, **options: Any) -> None:
    import ray

    stack.enter_context(without_worker_notices())
    stack.enter_context(without_crash_handlers())
    stack.enter_context(_environment({"RAY_BACKEND_LOG_LEVEL": "fatal"} | dict(os.environ)))
    stack.callback(ray.shutdown)
    on_terminate = signal.getsignal(signal.SIGTERM)
    with _muted_stderr():
        ray.init(log_to_driver=False, logging_level=logging.CRITICAL, **options)
    if on_terminate is not None and threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, on_terminate)  # Ray's own handler prints a stack dump.


@contextmanager
def _environment(values: dict[str, str]) -> Iterator[None]:
    """Set environment variables, and afterwards undo these and any other changes."""
    before = dict(os.environ)
    os.environ.update(values)
    try:
        yield
    finally:
        for name in os.environ.keys() - before.keys():
            del os.environ[name]
        os.environ.update(before)


@contextmanager
def _muted_stderr() -> Iterator[None]:
    """Silence descriptor 2, to which Ray's C++ announces its log level as it starts."""
    with open(os.dup(2), "wb") as original, open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(original.fileno(), 2)
