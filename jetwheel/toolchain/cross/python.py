"""The target's Python, and making this machine's Python build extensions for it."""

import shutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from jetwheel.errors import Failed
from jetwheel.files import read_text, write_if_changed
from jetwheel.toolchain.cross import redirect, tree
from jetwheel.toolchain.cross.debian import provide_packages
from jetwheel.toolchain.cross.fetcher import Fetcher
from jetwheel.toolchain.cross.pinned import MACHINE, Part, parts
from jetwheel.toolchain.cross.toolchain import Toolchain
from jetwheel.toolchain.interpreter import CONDA_PROGRAMS, download_python

_CUSTOMISE = """\
import platform
import sysconfig

platform.machine = lambda: {machine!r}
sysconfig.get_config_vars().update({settings!r})
"""


@dataclass(frozen=True)
class TargetPython:
    """`layer` is a root file system with libraries that it needs."""

    version: str
    prefix: Path
    origin: str
    layer: Path | None = None

    @property
    def program(self) -> Path:
        return self.prefix / f"bin/python{self.version}"

    @property
    def include(self) -> Path:
        return self.prefix / f"include/python{self.version}"

    @property
    def is_complete(self) -> bool:
        return self.program.is_file() and (self.include / "Python.h").is_file()


def pinned_python(version: str, toolchain: Toolchain, fetcher: Fetcher) -> Part | None:
    """None if there is no pin, or if the sysroot or an earlier download has that Python."""
    name, contents = f"python-{version}", [version, toolchain.machine]
    if toolchain.machine != MACHINE or name not in parts():
        return None
    if (own := _in_sysroot(version, toolchain)) and own.is_complete:
        return None
    if any(fetcher.has(f"python-{origin}", contents) for origin in ("uv", "conda-forge")):
        return None
    return Part(name, (*parts()[name].pins, *parts()["python-libraries"].pins))


def _in_sysroot(version: str, toolchain: Toolchain) -> TargetPython | None:
    usr = tree.follow(toolchain.sysroot, "usr") if toolchain.sysroot else None
    return TargetPython(version, usr, "the sysroot") if usr else None


def provide_python(version: str, toolchain: Toolchain, fetcher: Fetcher) -> TargetPython:
    reasons: list[str] = []
    for python in _candidates(version, toolchain, fetcher, reasons):
        if python.is_complete:
            return python
    raise Failed(
        "\n".join([f"No Python {version} for {toolchain.machine} could be had.", *reasons]),
        "Check the network (for --offline, run `jetwheel fetch` first), or give a --sysroot that "
        f"has python{version}-dev.",
    )


def _candidates(
    version: str, toolchain: Toolchain, fetcher: Fetcher, reasons: list[str]
) -> Iterator[TargetPython]:
    environ = fetcher.context.environ

    def with_uv(folder: Path) -> None:
        download_python("uv", version, folder, environ, fetcher.log, toolchain.machine)

    def with_conda(folder: Path) -> None:
        found = (shutil.which(name, path=environ.get("PATH")) for name in CONDA_PROGRAMS[::-1])
        if not (program := next(filter(None, found), None)):
            raise Failed("There is neither micromamba nor conda.")
        download_python(program, version, folder, environ, fetcher.log, toolchain.machine)

    if own := _in_sysroot(version, toolchain):
        yield own
    if part := pinned_python(version, toolchain, fetcher):
        try:
            yield TargetPython(version, part.provide(fetcher), "conda-forge")
        except Failed as failure:
            reasons.append(failure.cause)
    makers = {"uv": with_uv, "conda-forge": with_conda}
    contents = [version, toolchain.machine]
    # One that is already here comes before any download.
    for origin in sorted(makers, key=lambda name: not fetcher.has(f"python-{name}", contents)):
        try:
            folder = fetcher.folder(f"python-{origin}", contents, makers[origin])
        except Failed as failure:
            reasons.append(failure.cause)
            continue
        for prefix in (folder, *sorted(folder.glob("cpython-*"))):
            yield TargetPython(version, prefix, origin)
    try:
        packages = [f"python{version}", f"libpython{version}-dev"]
        [folder] = provide_packages(packages, toolchain.machine, fetcher)
    except Failed as failure:
        reasons.append(f"apt: {failure.cause.splitlines()[-1]}")
    else:
        yield TargetPython(version, folder / "usr", "apt", folder)


def write_sysconfig_override(
    folder: Path,
    python: TargetPython,
    triple: str,
    tools: Mapping[str, str],
    target_folders: Mapping[str, list[str]] | None = None,
) -> None:
    """With `folder` on PYTHONPATH, sysconfig describes the target, though only our modules load.

    `target_folders` are what Python then reads in place of the system's folders.
    """
    tag = f"cpython-{python.version.replace('.', '')}-{triple}"
    settings = {
        **tools,
        "LDSHARED": f"{tools['CC']} -shared",
        "LDCXXSHARED": f"{tools['CXX']} -shared",
        "CFLAGS": "-DNDEBUG -O2",
        "LDFLAGS": "",
        "SOABI": tag,
        "EXT_SUFFIX": f".{tag}.so",
        "MULTIARCH": triple,
        "INCLUDEPY": str(python.include),
        # Every install scheme puts the headers under these.
        "installed_base": str(python.prefix),
        "installed_platbase": str(python.prefix),
        "LIBPC": "",  # where Meson would find this machine's python3.pc
        "Py_ENABLE_SHARED": 0,  # or setuptools would link against this machine's library folder
    }
    text = _CUSTOMISE.format(settings=settings, machine=triple.partition("-")[0])
    if target_folders:
        write_if_changed(folder / "jetwheel_redirect.py", read_text(Path(redirect.__file__)))
        text += f"\nimport jetwheel_redirect\n\njetwheel_redirect.redirect({target_folders!r})\n"
    write_if_changed(folder / "sitecustomize.py", text)
