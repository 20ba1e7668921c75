"""The cost of rebuilding, and of a first build against stock settings, in a built workspace.

A first build takes hours, so an evenly spaced sample of its files stands for it. They are compiled
once as jetwheel does on a cache miss, and once with no launcher and no precompiled header.
"""

import json
import os
import re
import shlex
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from bench.cost import HEADING, JETWHEEL, Cost, Row, at_most, cost_of, fact
from jetwheel.build.variables import cache_variables
from jetwheel.errors import Refused
from jetwheel.target.host import Host
from jetwheel.workspace import Workspace

_SAMPLE = 110
_FIRST, _FURTHER = "3.12", "3.11"


@dataclass(frozen=True)
class _Estimate:
    """CPU seconds for all files and for the CUDA ones, from the `files` that were compiled."""

    ours: float
    stock: float
    cuda: float
    stock_cuda: float
    files: int


def measure(flags: list[str]) -> list[Row]:
    """`flags` are those of the build, such as --ref."""
    planned = subprocess.run(
        [*JETWHEEL, "plan", "--json", "--python", _FIRST, *flags],
        stdout=subprocess.PIPE,
        check=False,
    )
    if planned.returncode:
        raise Refused("That build cannot be planned.", "See the message above.")
    source = Path(json.loads(planned.stdout)["source"])

    def build(python: str, **variables: str) -> Cost:
        return cost_of((*JETWHEEL, "build", "--python", python, *flags), env=os.environ | variables)

    build(_FIRST)
    repeat = build(_FIRST)
    _remove_build_folder(source)
    warm = build(_FIRST)
    sample = _compile_sample(source / "build")
    # The cache must not answer for a Python that an earlier run of this has built.
    further = build(_FURTHER, CCACHE_RECACHE="1")
    # The warm build is all that a first build does besides compiling.
    first = sample.ours + warm.cpu
    return [
        HEADING,
        fact(f"First build, CPU s (estimated from {sample.files} files)", f"{first:.0f}"),
        fact("Of that, CUDA files", f"{sample.cuda / first:.2f}"),
        at_most("A further Python / first build", further.cpu / first, 0.12),
        at_most("Build folder deleted, cache warm / first build", warm.cpu / first, 0.1),
        at_most("First build / stock settings", first / (sample.stock + warm.cpu), 0.75),
        fact(
            "The same, without the CUDA files",
            f"{(sample.ours - sample.cuda) / (sample.stock - sample.stock_cuda):.2f}",
        ),
        at_most("Repeat with nothing changed, seconds", repeat.wall, 10),
    ]


def _remove_build_folder(source: Path) -> None:
    cost_of((*JETWHEEL, "clean", "--remove", "build", "--tree", source.name))


def _compile_sample(build: Path) -> _Estimate:
    workspace = Workspace.locate(os.environ)
    ninja = (workspace.cache / "tools/bin/ninja", "-C", build, "-t", "compdb")
    entries = json.loads(subprocess.run(ninja, capture_output=True, check=True).stdout)
    commands = {entry["output"]: entry["command"] for entry in entries if entry["command"]}
    headers = [name for name in commands if name.endswith(".gch")]
    objects = sorted(name for name in commands if name.endswith(".o"))
    sample = [objects[index * len(objects) // _SAMPLE] for index in range(_SAMPLE)]
    sample = list(dict.fromkeys(sample))

    with tempfile.TemporaryDirectory() as temporary:
        env = {**os.environ, **cache_variables(Host(), Path(temporary))}

        def compiled(name: str, *, stock: bool = False) -> float:
            command = commands[name]
            if stock:
                command = re.sub(r" -Winvalid-pch -include (\S+|\".*?\")", "", command)
            words = shlex.split(command)[stock:]  # the first word is our launcher
            with tempfile.TemporaryDirectory() as outputs:
                for flag in {"-o", "-MF"} & set(words):
                    words[words.index(flag) + 1] = f"{outputs}/out{flag}{Path(name).suffix}"
                return cost_of(words, cwd=build, env=env).cpu

        with ThreadPoolExecutor(2) as pool:
            pairs = list(pool.map(lambda n: (compiled(n), compiled(n, stock=True)), sample))
        once = sum(map(compiled, headers))
    scale = len(objects) / len(sample)
    cuda = [pair for name, pair in zip(sample, pairs, strict=True) if name.endswith(".cu.o")]
    ours, stock, ours_cuda, stock_cuda = (
        scale * sum(pair[way] for pair in chosen) for chosen in (pairs, cuda) for way in (0, 1)
    )
    return _Estimate(ours + once, stock, ours_cuda, stock_cuda, len(sample))
