"""Requests from many threads, answered together."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future


class Batcher[Request, Answer]:
    """Whatever arrives during one call of `function` makes the next. Nothing waits for a timer."""

    def __init__(self, function: Callable[[Sequence[Request]], Sequence[Answer]]) -> None:
        self._function = function
        self._waiting: list[tuple[Request, Future[Answer]]] = []
        self._turn = threading.Lock()

    def __call__(self, request: Request) -> Answer:
        future = Future[Answer]()
        self._waiting.append((request, future))
        with self._turn:
            if not future.done():
                self._answer([self._waiting.pop(0) for _ in range(len(self._waiting))])
        return future.result()

    def _answer(self, batch: list[tuple[Request, Future[Answer]]]) -> None:
        try:
            answers = self._function([request for request, _ in batch])
        except Exception as error:
            for _, future in batch:
                future.set_exception(error)
        else:
            for (_, future), answer in zip(batch, answers, strict=True):
                future.set_result(answer)
