"""Installs packages with uv."""

import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from jetwheel import process
from jetwheel.errors import Failed
from jetwheel.files import load_state, remove, save_state

_STAMP_FORMAT = 1
_STAMP = "jetwheel-packages.json"


def uv_program() -> str:
    from uv import find_uv_bin

    return find_uv_bin()


def install(
    requirements: Sequence[str],
    where: Sequence[str | Path],
    environ: Mapping[str, str],
    log: process.Log | None = None,
) -> None:
    """Install into `where`, which holds uv's own arguments such as `--python PATH`."""
    command = (uv_program(), "pip", "install", "--no-progress", *where, "--", *requirements)
    if not (outcome := process.run(command, env=environ, log=log)).ok:
        raise Failed(
            f"Could not install {', '.join(requirements)}:\n{outcome.last_words(6)}",
            "Check the network, then run the same command. For a mirror, set UV_DEFAULT_INDEX.",
        )


def holds(folder: Path, contents: object) -> bool:
    """Whether an install of exactly `contents` into `folder` ran to its end."""
    return load_state(folder / _STAMP, _STAMP_FORMAT).get("contents") == contents


def mark_complete(folder: Path, contents: object) -> None:
    save_state(folder / _STAMP, _STAMP_FORMAT, {"contents": contents})


def provide_folder(
    folder: Path, requirements: list[str], environ: Mapping[str, str], log: process.Log | None
) -> None:
    """Unpack packages that hold programs, not Python code, into a folder that builds share."""
    import filelock

    folder.parent.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(folder.with_name(f".{folder.name}.lock")):
        if not holds(folder, requirements):
            remove(folder)
            install(requirements, ("--python", sys.executable, "--target", folder), environ, log)
            mark_complete(folder, requirements)
