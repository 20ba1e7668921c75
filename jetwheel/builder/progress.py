"""Follows a build's output: how far it has come, and whether CMake dropped a feature we need."""

import json
import os
import re
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path

from jetwheel import logger
from jetwheel.errors import Failed
from jetwheel.files import file_stamp, read_text
from jetwheel.logger import SECONDS_BETWEEN_LINES, Progress
from jetwheel.settings import is_on
from jetwheel.words import counted, duration

_STEP = re.compile(r"\[([0-9]+)/([0-9]+)\] ")
_SUMMARY = re.compile(r"(?:-- +)(USE_\w+) *: *(\w*)\s*$")
_CURES = {
    "USE_CUDA": "Point CUDA_HOME at a whole CUDA toolkit; `jetwheel doctor` lists what is missing.",
    "USE_CUDNN": "Install cuDNN (see `jetwheel doctor`), or set CUDNN_ROOT, or set USE_CUDNN=0.",
}


@dataclass
class Watch:
    """Takes each line, and stops the build as soon as CMake turns a wanted switch off."""

    build_folder: Path
    wanted: tuple[str, ...]
    on_configured: Callable[[], None]
    on_step: Callable[[int, int], None]
    is_verbose: bool = False

    def __call__(self, line: str) -> None:
        if self.is_verbose:
            logger.say(line)
        if step := _STEP.match(line):
            self.on_step(int(step[1]), int(step[2]))
        elif summary := _SUMMARY.search(line):
            self._require(summary[1], summary[2])
        elif "Error 401: Fixed token mismatch" in line:  # the one fault that sccache passes on
            raise Failed(
                "The cluster's scheduler rejected the token.",
                "Set JETWHEEL_CLUSTER_TOKEN to the scheduler's, or build without --cluster.",
            )
        elif "Build files have been written to" in line:
            self.check_cache()
            self.on_configured()

    def check_cache(self) -> None:
        cache = read_text(self.build_folder / "CMakeCache.txt")
        for name, value in re.findall(r"(?m)^(USE_\w+):\w+=(.*)$", cache):
            self._require(name, value)

    def _require(self, name: str, value: str) -> None:
        if name in self.wanted and not is_on(value):
            library = {"USE_CUDA": "CUDA", "USE_CUDNN": "cuDNN"}.get(name, name)
            raise Failed(
                f"CMake could not use {library} and turned {name} off, so the build was stopped.",
                _CURES.get(name, f"Install what {name} needs, or set {name}=0."),
            )


_SILENT_SECONDS = 20.0
_OUTPUT = re.compile(r" -o (\S+)")


@dataclass
class Workload:
    build_folder: Path
    step_costs: Mapping[str, float]
    _stamp: str = ""
    _unmade: list[tuple[Path, float]] = field(default_factory=list)

    def extra_steps(self) -> float:
        """What the objects not yet made will cost beyond one ordinary step each."""
        listing = self.build_folder / "compile_commands.json"
        try:
            stamp = file_stamp(listing)
        except OSError:
            return 0
        if stamp != self._stamp:
            self._stamp, self._unmade = stamp, list(self._weighed(listing))
        self._unmade = [(path, cost) for path, cost in self._unmade if not path.exists()]
        return sum(cost - 1 for _, cost in self._unmade)

    def _weighed(self, listing: Path) -> Iterator[tuple[Path, float]]:
        for name in _objects_in(listing):
            costs = (cost for glob, cost in self.step_costs.items() if fnmatchcase(name, glob))
            if (cost := next(costs, 1)) != 1:
                yield self.build_folder / name, cost


def _objects_in(listing: Path) -> list[str]:
    """Read from the commands, since older CMakes give no `output`."""
    try:
        steps = json.loads(read_text(listing))
        return [found[1] for step in steps if (found := _OUTPUT.search(step["command"]))]
    except (ValueError, KeyError, TypeError):  # cut off, or not CMake's
        return []


@dataclass
class Pace:
    """Estimates the time left from the latest steps, as early cache hits say nothing about it."""

    progress: Progress
    extra_steps: Callable[[], float] = lambda: 0
    clock: Callable[[], float] = time.monotonic
    _steps: deque[tuple[float, int, float]] = field(default_factory=lambda: deque(maxlen=150))
    _total: int = 0

    @contextmanager
    def counting_objects(self, folder: Path) -> Iterator[None]:
        """While a backend is silent, report its last step, or else the objects in `folder`."""
        started, ended = self.clock(), threading.Event()

        def count() -> None:
            while not ended.wait(_SILENT_SECONDS):
                if self._steps and self.clock() - self._steps[-1][0] < SECONDS_BETWEEN_LINES:
                    continue
                if self._steps and self._steps[-1][1] < self._total:
                    done, total = self._steps[-1][1], self._total
                    reached = f"{done}/{total} steps"
                else:
                    names = (name for _, _, names in os.walk(folder) for name in names)
                    done, total = sum(name.endswith(".o") for name in names), 0
                    reached = f"{counted(done, 'file')} compiled"
                self.progress(done, total, f"{reached}, {duration(self.clock() - started)} so far")

        counter = threading.Thread(target=count, daemon=True)
        counter.start()
        try:
            yield
        finally:
            ended.set()
            counter.join()

    def step(self, done: int, total: int) -> None:
        self.progress(done, total, self.describe(done, total))

    def describe(self, done: int, total: int) -> str:
        if self._steps and done < self._steps[-1][1]:
            self._steps.clear()  # Ninja has begun another count
        now, reached = self.clock(), done - self.extra_steps()
        self._total = total
        self._steps.append((now, done, reached))
        then, done_then, reached_then = self._steps[0]
        if done - done_then < 5 or done >= total or not reached_then < reached < total:
            return f"{done}/{total} steps"
        left = (now - then) / (reached - reached_then) * (total - reached)
        return f"{done}/{total} steps, about {duration(left)} left"
