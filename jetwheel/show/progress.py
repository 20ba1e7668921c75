"""Compile progress: a bar on a terminal, a plain line now and then elsewhere."""

import sys
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from jetwheel.show import console

OnStep = Callable[[int, int], None]
_SECONDS_BETWEEN_LINES = 60


@dataclass
class Pace:
    """Time left, from the latest steps only: cache hits at the start say nothing about the rest."""

    clock: Callable[[], float] = time.monotonic
    _steps: deque[tuple[float, int]] = field(default_factory=lambda: deque(maxlen=150))

    def describe(self, done: int, total: int) -> str:
        if self._steps and done < self._steps[-1][1]:
            self._steps.clear()  # Ninja has begun another count
        self._steps.append((self.clock(), done))
        (then, done_then), (now, _) = self._steps[0], self._steps[-1]
        if done - done_then < 5 or done >= total:
            return f"{done}/{total} steps"
        left = (now - then) / (done - done_then) * (total - done)
        return f"{done}/{total} steps, about {console.duration(left)} left"


def plain_lines(pace: Pace) -> OnStep:
    last = -float(_SECONDS_BETWEEN_LINES)

    def on_step(done: int, total: int) -> None:
        nonlocal last
        text = pace.describe(done, total)
        if pace.clock() - last >= _SECONDS_BETWEEN_LINES:
            last = pace.clock()
            console.say(f"  {text}")

    return on_step


@contextmanager
def progress() -> Iterator[OnStep]:
    pace = Pace()
    if not sys.stdout.isatty():
        yield plain_lines(pace)
        return
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    with Progress(
        BarColumn(), TimeElapsedColumn(), TextColumn("{task.description}"), refresh_per_second=2
    ) as bar:
        row = bar.add_task("configuring", total=None)
        yield lambda done, total: bar.update(
            row, completed=done, total=total, description=pace.describe(done, total)
        )
