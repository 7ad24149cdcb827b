"""What a sandbox keeps between requests."""

import gc
import time
import weakref

from popout.executors.sandbox import SandboxPool


class Cycle:
    def __init__(self):
        self.itself = self


class Watcher:
    """Serves in a sandbox, and tells how many earlier requests are still in memory."""

    def __init__(self):
        gc.disable()
        self._seen = weakref.WeakSet()

    def __call__(self, request):
        held = len(self._seen)
        self._seen.add(request)
        time.sleep(0.25)
        return held


def test_a_long_request_is_freed_even_if_it_is_in_a_cycle():
    pool = SandboxPool(1, f"{__name__}:Watcher", ())
    try:
        assert [pool.call(Cycle(), 60) for _ in range(3)] == [0, 0, 0]
    finally:
        pool.close()
