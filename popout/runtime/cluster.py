"""Starting Ray quietly, and on one machine privately."""

import logging
import os
import secrets
import signal
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from unittest import mock

from popout.runtime.cores import available_cores

_LOCAL_SETTINGS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "",
    # Keeps every server on loopback, and stops the probe for this machine's public address.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    # Short of memory, Ray would kill the actor and retry for ever. The kernel kills its sandbox,
    # and the image that is too large becomes a failed row.
    "RAY_memory_monitor_refresh_ms": "0",
    "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
}


@contextmanager
def ray_session(cores: int | None = None) -> Iterator[int]:
    """Use the caller's Ray if there is one, and else a private one. Yields its number of CPUs.

    Whatever is changed in this process is put back afterwards.
    """
    import ray
    import ray.data

    with ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings())
        warnings.filterwarnings("ignore", module="ray")
        for logger in map(logging.getLogger, ("ray", "ray.data", "ray.train")):
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.CRITICAL)
        if not ray.is_initialized():
            _start_private_ray(stack, cores or available_cores())
        context = ray.data.DataContext.get_current()
        for setting in ("enable_progress_bars", "print_on_execution_start"):
            stack.enter_context(mock.patch.object(context, setting, False))
        yield int(ray.cluster_resources().get("CPU", 1))


def _start_private_ray(stack: ExitStack, cores: int) -> None:
    import ray
    from ray._private import ray_constants
    from ray._raylet import AuthenticationTokenLoader  # type: ignore[attr-defined]

    # A token for this run alone. Left to itself, Ray writes one into the user's home.
    stack.callback(AuthenticationTokenLoader.instance().reset_cache)
    stack.enter_context(
        mock.patch.dict(os.environ, _LOCAL_SETTINGS, RAY_AUTH_TOKEN=secrets.token_hex(32))
    )
    AuthenticationTokenLoader.instance().reset_cache()
    # These two were read from the environment when Ray was imported.
    stack.enter_context(
        mock.patch.multiple(
            ray_constants, ENABLE_RAY_CLUSTER=False, RAY_ENABLE_UV_RUN_RUNTIME_ENV=False
        )
    )
    # Ray prints notices of lost workers and of its own C++ errors, though it recovers from them.
    stack.enter_context(mock.patch("ray._private.worker._worker_logs_enabled", False))
    os.environ.setdefault("RAY_BACKEND_LOG_LEVEL", "fatal")
    stack.callback(ray.shutdown)
    on_terminate = signal.getsignal(signal.SIGTERM)
    # The API server asks cloud metadata addresses about the machine, and has no switch.
    with mock.patch("ray._private.node.Node.start_api_server"), _muted_stderr():
        ray.init(
            address="local",
            num_cpus=cores,
            include_dashboard=False,
            log_to_driver=False,
            logging_level=logging.CRITICAL,
        )
    if on_terminate is not None and threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, on_terminate)  # Ray's own handler prints a stack dump.


@contextmanager
def _muted_stderr() -> Iterator[None]:
    """Ray's C++ announces its log level as it starts, straight to the descriptor."""
    with open(os.dup(2), "wb") as original, open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(original.fileno(), 2)
