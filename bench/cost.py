"""What a command costs, its children included."""

import os
import resource
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from jetwheel.errors import Failed
from jetwheel.process import Command

Row = tuple[str, str, str, str]
HEADING: Row = ("Measure", "Result", "Goal", "")
JETWHEEL = (sys.executable, "-m", "jetwheel")


@dataclass(frozen=True)
class Cost:
    cpu: float
    wall: float
    peak_mb: float


def cost_of(
    command: Command,
    *,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    may_write: bool = True,
    stderr: IO[bytes] | None = None,
    statuses: Sequence[int] = (0,),
) -> Cost:
    """Unless it `may_write`, the kernel fails the command at its first byte written to a file."""

    def limit() -> None:
        resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))

    started = time.monotonic()
    child = subprocess.Popen(
        command,
        cwd=cwd,
        env=env,
        stdout=subprocess.DEVNULL,
        stderr=stderr,
        preexec_fn=None if may_write else limit,
    )
    _, status, usage = os.wait4(child.pid, 0)
    child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode not in statuses:
        raise Failed(f"{' '.join(map(str, command))[:300]} failed.", "See its output above.")
    return Cost(usage.ru_utime + usage.ru_stime, time.monotonic() - started, usage.ru_maxrss / 1024)


def medians(actions: Sequence[Callable[[], Cost]], rounds: int = 3) -> list[Cost]:
    """The actions take turns, so that a busy minute hits them all alike."""
    costs = [[action() for action in actions] for _ in range(rounds)]
    return [
        Cost(
            statistics.median(cost.cpu for cost in own),
            statistics.median(cost.wall for cost in own),
            max(cost.peak_mb for cost in own),
        )
        for own in zip(*costs, strict=True)
    ]


def at_most(title: str, value: float, goal: float) -> Row:
    return title, f"{value:.3g}", f"at most {goal:g}", "met" if value <= goal else "MISSED"


def at_least(title: str, value: float, goal: float) -> Row:
    return title, f"{value:.3g}", f"at least {goal:g}", "met" if value >= goal else "MISSED"


def fact(title: str, value: str) -> Row:
    return title, value, "", ""
