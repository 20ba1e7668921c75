"""Provides a Python to build against: installed, then pyenv, then uv, then conda or micromamba."""

import json
import os
import shutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from jetwheel import process
from jetwheel.errors import Failed, Refused
from jetwheel.files import read_text, remove
from jetwheel.ownership import children, lock_of
from jetwheel.resolve import installer

CONDA_PROGRAMS = ("conda", "mamba", "micromamba")
_DESCRIBE = """
import json, os, sys, sysconfig
print(json.dumps({
    "version": "%d.%d" % sys.version_info[:2],
    "standard": sys.implementation.name == "cpython"
        and not sysconfig.get_config_var("Py_GIL_DISABLED"),
    "headers": os.path.exists(os.path.join(sysconfig.get_path("include"), "Python.h")),
    "base": os.path.realpath(sys.executable),
}))
"""


@dataclass(frozen=True)
class Interpreter:
    path: Path
    origin: str


def usable_python(program: Path, version: str) -> Path | None:
    """The real file behind `program`, if it runs, is that CPython and has its headers."""
    try:
        facts = json.loads(process.output_of((program, "-I", "-c", _DESCRIBE)) or "")
    except ValueError:
        return None
    fits = facts["version"] == version and facts["standard"] and facts["headers"]
    return Path(facts["base"]) if fits else None


def downloaded_pythons(downloads: Path) -> list[Path]:
    """The folders in `downloads` that `provide_python` had uv or conda make."""
    by_uv = children(downloads / "uv", r"cpython-3\.[0-9]+\.\w+-linux-\w+-\w+")
    by_conda = [path for path in children(downloads, r"conda-3\.[0-9]+") if _is_ours(path)]
    return [*by_uv, *by_conda, *filter(Path.exists, map(lock_of, by_conda))]


def _is_ours(prefix: Path) -> bool:
    # Earlier releases left no mark, but conda records the command that made an environment.
    command = f"{prefix.name} --override-channels --channel conda-forge python="
    return lock_of(prefix).exists() or command in read_text(prefix / "conda-meta/history")


def _claim(prefix: Path) -> None:
    """Clear away an environment of ours that does not work, and mark the place as ours."""
    if prefix.exists() and not _is_ours(prefix):
        raise Refused(
            f"{prefix} is in the way: jetwheel did not make it.",
            "Move it elsewhere, or set JETWHEEL_HOME to a folder of jetwheel's own.",
        )
    prefix.parent.mkdir(parents=True, exist_ok=True)
    lock_of(prefix).touch()
    remove(prefix)


def download_python(
    tool: str,
    version: str,
    folder: Path,
    environ: Mapping[str, str],
    log: process.Log | None,
    machine: str | None = None,
) -> None:
    """Have uv or a conda program put a Python into `folder`, for this or another `machine`."""
    if tool == "uv":
        request = f"cpython-{version}-linux-{machine}-gnu" if machine else version
        outcome = installer.install_python(request, folder, environ, log)
    else:
        channel = ("--override-channels", "--channel", "conda-forge")
        command = (tool, "create", "--yes", "--prefix", folder, *channel, f"python={version}")
        platform = {"CONDA_SUBDIR": f"linux-{machine}"} if machine else {}
        outcome = process.run(command, env={**environ, **platform}, log=log)
    if not outcome.ok:
        raise Failed(f"{Path(tool).name}: {outcome.last_words(1).strip()}")


def provide_python(
    version: str,
    downloads: Path,
    environ: Mapping[str, str],
    *,
    backend: str = "uv",
    log: process.Log | None = None,
) -> Interpreter:
    reasons = []

    def download(tool: str, folder: Path) -> None:
        downloads.mkdir(parents=True, exist_ok=True)
        try:
            download_python(tool, version, folder, environ, log)
        except Failed as failure:
            reasons.append(failure.cause)

    def installed() -> Iterator[Path]:
        for folder in filter(None, environ.get("PATH", "").split(os.pathsep)):
            if Path(folder).name != "shims":  # pyenv's, which answer only for active versions
                yield from Path(folder).glob(f"python{version}")

    def from_pyenv() -> Iterator[Path]:
        root = Path(environ.get("PYENV_ROOT") or Path(environ.get("HOME", "/"), ".pyenv"))
        found = root.glob(f"versions/{version}.*/bin/python")
        yield from sorted(found, key=lambda path: (len(str(path)), path), reverse=True)

    def from_uv() -> Iterator[Path]:
        folder, pattern = downloads / "uv", f"cpython-{version}.*/bin/python{version}"
        yield from sorted(folder.glob(pattern))
        if own := installer.managed_python(version, environ):
            yield own
        download("uv", folder)
        yield from sorted(folder.glob(pattern))

    def from_conda(*programs: str) -> Iterator[Path]:
        prefix = downloads / f"conda-{version}"
        yield prefix / "bin/python"
        for name in programs:
            if program := shutil.which(name, path=environ.get("PATH")):
                _claim(prefix)
                download(program, prefix)
                yield prefix / "bin/python"

    # These are generators, so nothing is downloaded until the earlier ones have run out.
    sources = {"installed": installed(), "pyenv": from_pyenv(), "uv": from_uv()}
    sources["conda-forge"] = from_conda(*CONDA_PROGRAMS)
    if backend in CONDA_PROGRAMS:
        sources = {"conda-forge": from_conda(backend)}
    for origin, candidates in sources.items():
        for candidate in candidates:
            if path := usable_python(candidate, version):
                return Interpreter(path, origin)
    cause = f"No Python {version} with headers could be had (tried: {', '.join(sources)})."
    raise Failed(
        "\n".join([cause, *reasons]),
        f"Install python{version}-dev, or run `pyenv install {version}`, or install micromamba.",
    )
