import subprocess
import sys

import pytest

INTERRUPTED = """
import pathlib, signal, sys
from popout.store.catalog import Catalog
catalog, query = Catalog(pathlib.Path()), "SELECT sum(hash(range)) FROM range(100_000_000)"
signal.signal(signal.SIGALRM, signal.default_int_handler)
try:
    signal.setitimer(signal.ITIMER_REAL, 0.05)
    while True:
        {}
except KeyboardInterrupt:
    catalog.close()
    sys.exit(130)
"""


@pytest.mark.parametrize("call", ["catalog.value(query)", "list(catalog.batches(query))"])
def test_ctrl_c_in_a_query_is_an_interrupt(tmp_path, call):
    line = [sys.executable, "-c", INTERRUPTED.format(call)]
    assert subprocess.run(line, cwd=tmp_path, timeout=120).returncode == 130
