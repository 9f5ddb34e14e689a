"""Let threads add their tiles to one image, with the same rounding as if the tiles came one after another."""

import threading
from collections.abc import Callable, Sequence

import numpy as np

from lrframe._core.chunks import Window


def later_overlaps(windows: Sequence[Window]) -> list[list[int]]:
    """List for each window the later ones that overlap it."""
    starts, stops = np.array([[(span.start, span.stop) for span in window] for window in windows]).T
    return [
        (after + np.flatnonzero(((starts[:, after:] < stop) & (stops[:, after:] > start)).all(axis=0))).tolist()
        for after, (start, stop) in enumerate(zip(starts.T[..., None], stops.T[..., None], strict=True), start=1)
    ]


class Turns:
    """Runs each numbered job before its `followers`. No thread waits: an early job is left to the one that frees it."""

    def __init__(self, followers: list[list[int]]) -> None:
        self._followers, self._lock = followers, threading.Lock()
        self._jobs: dict[int, Callable[[], None]] = {}
        # A job waits for those that it follows, and to be handed in.
        self._awaited = [1] * len(followers)
        for later in followers:
            for number in later:
                self._awaited[number] += 1

    def hand_in(self, number: int, job: Callable[[], None]) -> None:
        self._jobs[number] = job
        ready = self._freed([number])
        while ready:
            number = ready.pop()
            self._jobs.pop(number)()
            ready += self._freed(self._followers[number])

    def _freed(self, numbers: list[int]) -> list[int]:
        with self._lock:
            for number in numbers:
                self._awaited[number] -= 1
            return [number for number in numbers if not self._awaited[number]]
