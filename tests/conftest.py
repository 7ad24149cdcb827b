import functools
import os
import socket
import uuid
from pathlib import Path
from unittest.mock import Mock

import pytest
from hypothesis import settings

from popout.processor.pool import ProcessorPool
from popout.storage import patience
from popout.storage.location import Location
from popout.storage.stores.base import ObjectStore
from tests.support.s3 import FaultyS3
from tests.support.web import Site

# Tests reach nothing but loopback: no model hub, no cloud metadata, nobody's real bucket.
for name in [
    name
    for name in os.environ
    if name.startswith(("AWS_", "AZURE_", "HF_HUB_ETAG", "POPOUT_SOURCE_", "POPOUT_OUT_", "RAY_"))
]:
    del os.environ[name]
os.environ |= {
    "AWS_ACCESS_KEY_ID": "test-key",
    "AWS_SECRET_ACCESS_KEY": "test-secret",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_ENDPOINT_URL": "http://127.0.0.1:9",
    "AWS_CONFIG_FILE": os.devnull,
    "NO_GCE_CHECK": "true",
    "HF_HUB_OFFLINE": "1",
    # Two tests share the cores, and torch's idle threads would spin on them.
    "OMP_WAIT_POLICY": "PASSIVE",
}

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """Real photos with masks: `ecssd-100` and `duts-tr-100`, each with `images/` and `masks/`."""
    if not os.environ.get("POPOUT_TEST_DATA"):
        pytest.skip("POPOUT_TEST_DATA is not set")
    return Path(os.environ["POPOUT_TEST_DATA"])


@pytest.fixture(scope="session")
def cases(data):
    """Files that are hard to read, in a folder beside the data."""
    if not (data.parent / "cases").is_dir():
        pytest.skip("there is no folder `cases` beside POPOUT_TEST_DATA")
    return data.parent / "cases"


@pytest.fixture(scope="session")
def warm_pools():
    pools = {}
    yield pools
    for pool in pools.values():
        pool.close()


@pytest.fixture
def warm(warm_pools, monkeypatch):
    """Runs in this process share their sandboxes, which take longer to start than a test runs."""

    def shared(model, cores, gpu, timeout, escalation):
        second = escalation and (escalation.weights, escalation.below)
        key = model.name, model.config.sha256, cores, gpu, timeout, second
        if key not in warm_pools:
            warm_pools[key] = ProcessorPool(model, cores, gpu, timeout, escalation)
        pool = warm_pools[key]
        borrowed = functools.partial(pool)
        borrowed.size, borrowed.close, borrowed.start_first = pool.size, Mock(), Mock()
        return borrowed

    monkeypatch.setattr("popout.pipelines.run.compute.ProcessorPool", shared)


@pytest.fixture(scope="session")
def s3_server():
    with FaultyS3() as server, pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_ENDPOINT_URL", server.url)
        ObjectStore.shared.cache_clear()
        yield server


@pytest.fixture
def s3(s3_server):
    yield s3_server
    s3_server.fault = s3_server.watch = None
    Location.of("s3://any").store.patience.__init__()
    patience._told.clear()


@pytest.fixture
def bucket(s3):
    place = Location.of(f"s3://test-{uuid.uuid4().hex[:12]}")
    place.fs.mkdir(place.path)
    return place


@pytest.fixture
def disk(tmp_path):
    return Location.of(tmp_path).resolved()


@pytest.fixture(params=["disk", "bucket"])
def place(request):
    """An empty folder, once on disk and once on S3."""
    return request.getfixturevalue(request.param)


@pytest.fixture
def site():
    with Site() as server:
        yield server


@pytest.fixture
def web(site):
    return site.url


@pytest.fixture
def dead_host():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{unheard.getsockname()[1]}"
