"""All that reaches into Ray's private parts. These bound the versions of Ray that popout takes."""

import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any


@contextmanager
def overridden(owner: Any, **values: Any) -> Iterator[None]:
    """Set existing attributes of an object, and put the old values back afterwards."""
    with ExitStack() as stack:
        for name, value in values.items():
            stack.callback(setattr, owner, name, getattr(owner, name))
            setattr(owner, name, value)
        yield


@contextmanager
def off_the_network() -> Iterator[None]:
    """Have a Ray that starts now stay on loopback, and take its token from the environment."""
    from ray._private import ray_constants
    from ray._private.node import Node
    from ray._raylet import AuthenticationTokenLoader  # type: ignore[attr-defined]

    forget_token = AuthenticationTokenLoader.instance().reset_cache
    forget_token()
    try:
        with (
            # These two were read from the environment when Ray was imported.
            overridden(
                ray_constants, ENABLE_RAY_CLUSTER=False, RAY_ENABLE_UV_RUN_RUNTIME_ENV=False
            ),
            # The API server asks cloud metadata addresses about the machine, and has no switch.
            overridden(Node, start_api_server=lambda *_, **__: None),
        ):
            yield
    finally:
        forget_token()


@contextmanager
def without_worker_notices() -> Iterator[None]:
    """Stop Ray's notices of lost workers and of C++ errors, from which it recovers anyway."""
    from ray._private import worker

    with overridden(worker, _worker_logs_enabled=False):
        yield


@contextmanager
def without_crash_handlers() -> Iterator[None]:
    """Keep Ray's C++ off SIGTERM and SIGSEGV. Its shutdown would drop the caller's handlers."""
    from ray._private import ray_constants

    with overridden(ray_constants, RAY_DISABLE_FAILURE_SIGNAL_HANDLER=True):
        yield


def is_launching() -> bool:
    """Tell whether the autoscaler has begun to launch a node."""
    import ray
    from ray._private.ray_constants import DEBUG_AUTOSCALING_STATUS
    from ray.autoscaler.v2.sdk import get_cluster_status
    from ray.autoscaler.v2.utils import is_autoscaler_v2
    from ray.experimental.internal_kv import _internal_kv_get

    report: dict[str, Any]
    if is_autoscaler_v2():
        report = vars(get_cluster_status(ray.get_runtime_context().gcs_address))
    else:
        status = json.loads(_internal_kv_get(DEBUG_AUTOSCALING_STATUS) or "{}")
        report = status.get("autoscaler_report") or {}
    return bool(report.get("pending_nodes") or report.get("pending_launches"))


def job_note() -> str:
    """Read the text that a process of this job has last left with the head."""
    from ray.experimental.internal_kv import _internal_kv_get

    return str((_internal_kv_get(_note_key()) or b"").decode())


def set_job_note(text: str) -> None:
    from ray.experimental.internal_kv import _internal_kv_put

    _internal_kv_put(_note_key(), text)


def _note_key() -> str:
    import ray

    return f"popout/{ray.get_runtime_context().get_job_id()}"
