"""Threads, the memory limit and progress bars."""

from __future__ import annotations

import math
import numbers
import sys
import time
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import partial
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np

from bayesuvius import _core
from bayesuvius.arrays import Floats, aligned
from bayesuvius.errors import ModelError, TooLarge

_MOST_THREADS = 1024
_PROGRESS_AFTER_SECONDS = 2
_CELLS_OF_A_LONG_CALL = 1 << 20
Item = TypeVar("Item")


class Settings(NamedTuple):
    """The resources in force."""

    threads: int
    memory_limit: int


def configure(
    *,
    threads: int | Literal["auto"] | None = None,
    memory_limit: float | Literal["auto"] | None = None,
) -> Settings:
    """Set the threads and the memory, in bytes, that one call may use, and return both.

    An option that is left out stays as it is. `"auto"` restores the default: every core that the
    process may use, and half of the memory of the machine or container.
    """
    count = _setting("threads", threads, _MOST_THREADS)
    limit = _setting("memory_limit", memory_limit, sys.maxsize)
    if count is not None:
        _core.set_threads(count)
    if limit is not None:
        _core.set_memory_limit(limit)
    return Settings(_core.threads(), _core.memory_limit())


def _setting(name: str, value: float | str | None, most: int) -> int | None:
    if value is None:
        return None
    if value == "auto":
        return 0
    if isinstance(value, numbers.Real) and not isinstance(value, bool) and 1 <= value <= most:
        return int(value)
    raise ModelError(f"{name} must be a number from 1 to {most}, or 'auto'; got {value!r}")


def require_memory(subject: str, needed: int, advice: str = "") -> None:
    """Refuse a need of that many bytes if it is past the limit."""
    if needed > (limit := _core.memory_limit()):
        raise TooLarge(subject, float(min(needed, 10**300)), limit, advice)


def room(subject: str, *shape: int, advice: str = "") -> Floats:
    """An array for a result, if it fits."""
    require_memory(subject, 8 * math.prod(shape), advice)
    return np.empty(shape)


def on_one_thread(function: Callable[..., Item], *arguments: Any) -> Item:
    """A worker's call. The workers have the cores between them already."""
    before = _core.set_alone(True)
    try:
        return function(*aligned(arguments))
    finally:
        _core.set_alone(before)


def interruptibly(call: Callable[[], Item], cells: float = math.inf) -> Item:
    """The result of a library's long call that releases the GIL but does not look for Ctrl-C.

    After Ctrl-C it runs to its end unseen, so it must change nothing that is shared. Python's exit
    waits for it: a daemon thread would have its memory freed under it, and crash. A call on few
    `cells` is not worth a thread.
    """
    if cells < _CELLS_OF_A_LONG_CALL:
        return call()
    from concurrent.futures import ThreadPoolExecutor, wait

    pool = ThreadPoolExecutor(1)
    future = pool.submit(call)
    pool.shutdown(wait=False)
    # On Windows, Ctrl-C does not end a wait.
    while not future.done():
        wait([future], timeout=0.04)
    return future.result()


def map_on(
    executor: Any,
    function: Callable[[Any], Item],
    items: Iterable[Any],
    count: int,
    label: str | None,
) -> list[Item]:
    """The results for `count` items: from anything with the `submit` of `concurrent.futures`."""
    ticks = tracked(range(count), label or "", progress=bool(label))
    if executor is None:
        return [function(item) for _, item in zip(ticks, items, strict=True)]
    if not hasattr(executor, "submit"):
        raise ModelError(f"executor= needs a submit method, and {executor!r} has none")
    # Dask would look inside plain arguments.
    futures = [executor.submit(partial(on_one_thread, function, item)) for item in items]
    try:
        return [future.result() for _, future in zip(ticks, futures, strict=True)]
    finally:
        for future in futures:
            future.cancel()


def warn(message: str, category: type[Warning]) -> None:
    """Warn at the line of the user's program that led here."""
    frame, level = sys._getframe(), 1
    while frame.f_back and str(frame.f_globals.get("__name__")).startswith("bayesuvius"):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


class ProgressBar:
    """Opened once a call has run for two seconds."""

    def __init__(self, label: str) -> None:
        from tqdm import tqdm

        # A notebook's stream is not a terminal, yet it shows a bar well.
        visible = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
        layout = "{desc} {percentage:3.0f}%|{bar}| {elapsed}"
        self._bar = tqdm(desc=label, total=1.0, leave=False, disable=not visible, bar_format=layout)

    def show(self, done: float | None) -> None:
        """Show the fraction done, if it is known."""
        self._bar.n = done or 0.0
        self._bar.refresh()

    def close(self) -> None:
        """Take the bar off the screen."""
        self._bar.close()


def tracked(items: Collection[Item], label: str, *, progress: bool) -> Iterator[Item]:
    """The items, with a progress bar if going through them takes long."""
    due, bar = time.monotonic() + _PROGRESS_AFTER_SECONDS, None
    try:
        for done, item in enumerate(items):
            if progress and time.monotonic() > due:
                bar = bar or ProgressBar(label)
                bar.show(done / len(items))
                due = time.monotonic() + 0.05
            yield item
    finally:
        if bar:
            bar.close()
