import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from popout.backends.batcher import Batcher
from tests.support.runs import wait_for


def test_what_arrives_during_a_call_makes_one_batch():
    batches, released = [], threading.Event()

    def double(numbers):
        batches.append(numbers)
        released.wait()
        return [2 * number for number in numbers]

    batcher = Batcher(double)
    with ThreadPoolExecutor(8) as pool:
        answers = pool.map(batcher, range(8))
        wait_for(lambda: batches and len(batches[0]) + len(batcher._waiting) == 8)
        released.set()
        assert list(answers) == [0, 2, 4, 6, 8, 10, 12, 14]
    assert len(batches) <= 2


def test_a_failure_reaches_its_caller_and_the_next_call_goes_on():
    batcher = Batcher(lambda numbers: [1 / number for number in numbers])
    with pytest.raises(ZeroDivisionError):
        batcher(0)
    assert batcher(4) == 0.25
