import signal

import pytest

from popout.store.catalog import Catalog

QUERY = "SELECT sum(hash(range)) AS total FROM range(100_000_000)"


@pytest.mark.parametrize("streamed", [False, True])
def test_ctrl_c_in_a_query_is_an_interrupt(tmp_path, streamed):
    catalog = Catalog(tmp_path)

    def query_until_interrupted():
        signal.setitimer(signal.ITIMER_REAL, 0.05)
        while True:
            list(catalog.batches(QUERY)) if streamed else catalog.value(QUERY)

    before = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            query_until_interrupted()
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)
    catalog.close()
