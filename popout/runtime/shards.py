"""The shards of a stage, done by Ray's workers."""

import pickle
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

from popout.errors import PopoutError
from popout.runtime.storage import Location, storage_errors

Item = TypeVar("Item")
Result = TypeVar("Result")
Say = Callable[[str], None]

_LINE_EVERY = 30.0


def map_shards(
    function: Callable[[Item], Result], items: Sequence[Item], what: str, say: Say
) -> list[Result]:
    """`map` on Ray Data, a task for each item. Items and results should be small."""
    import ray.data

    def call(row: dict[str, Any]) -> dict[str, Any]:
        """An error travels as a value, and so reaches the user without Ray's wrapping."""
        import cv2

        cv2.setNumThreads(1)
        index, item = pickle.loads(row["item"])
        outcome: Result | PopoutError
        try:
            with storage_errors(f"store the {what}"):
                outcome = function(item)
        except PopoutError as error:
            outcome = error
        return {"outcome": pickle.dumps((index, outcome))}

    if not items:
        return []
    rows = [{"item": pickle.dumps(numbered)} for numbered in enumerate(items)]
    dataset = ray.data.from_items(rows, override_num_blocks=len(rows)).map(call)
    results = {}
    for row in counted(dataset.iter_rows(), len(items), f"shards of {what}", say):
        index, results[index] = pickle.loads(row["outcome"])
        if isinstance(outcome := results[index], PopoutError):
            raise outcome
    return [results[index] for index in range(len(items))]


def store_shards(
    folder: Location, make: Callable[[str], bytes], files: Sequence[str], what: str, say: Say
) -> None:
    """Store `make(file)` as each of these files that an earlier attempt has not stored."""
    present = {file.path for file in folder.files()}
    missing = [file for file in files if file not in present]
    if len(missing) < len(files):
        say(f"continuing after {len(files) - len(missing)} of {len(files)} shards of {what}")
    map_shards(lambda file: (folder / file).write(make(file)), missing, what, say)


def counted(items: Iterable[Item], total: int, what: str, say: Say) -> Iterator[Item]:
    """The same items, with a line of progress now and then."""
    said = time.monotonic()
    for number, item in enumerate(items, start=1):
        if time.monotonic() - said > _LINE_EVERY:
            said = time.monotonic()
            say(f"done: {number}/{total} {what}")
        yield item
