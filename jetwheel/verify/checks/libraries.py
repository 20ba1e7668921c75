"""The `libraries` check: all that a wheel needs and that nothing on the target would supply."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from packaging.version import InvalidVersion, Version

from jetwheel.targets.arch import ORIN
from jetwheel.verify.checks import suppliers, variants
from jetwheel.verify.checks.importing import Import, Problem, graded
from jetwheel.verify.findings import (
    LIBRARIES,
    Finding,
)
from jetwheel.verify.loading.search import Loaded
from jetwheel.words import some

_USUAL_RUN_PATH = re.compile(r"\$\{?ORIGIN|/lib|/usr/lib|/usr/local/(lib|cuda)|/opt/nvidia")
_STUBS = re.compile(r"/stubs(/|$)")
_REPAIR = (
    "Whoever packs it must give each library the file name that is asked for, and a run path to "
    "it, as `auditwheel repair` does."
)


def check_libraries(imported: Import) -> Iterator[Finding]:
    yield from list(_check_cuda_variant(imported)) or _check_cuda_version(imported)
    yield from _check_cudnn_version(imported)
    yield from _check_server_arm(imported)
    yield from graded(_unreachable(imported), imported)
    yield from _check_outside(imported)
    yield from _check_run_paths(imported)


def _unreachable(imported: Import) -> Iterator[Problem]:
    files = {library.name for library in imported.libraries}
    for loaded in imported.trace.used:
        for name in loaded.unreachable:
            held = loaded.needs[name]
            why = "no run path leads to it" if name in files else "the file has another name"
            message = f"It holds {{}}, but the loader will not find that: {why}."
            if held.library.soname == name and imported.trace.may_be_loaded_first(held):
                message += " It works if the package's own code loads that first."
                yield (
                    LIBRARIES.warning(message, "`jetwheel verify --run` tells."),
                    name,
                    loaded.library,
                )
            else:
                yield LIBRARIES.error(message, _REPAIR), name, loaded.library


def _gap_of(loaded: Loaded, soname: str, imported: Import) -> Finding | None:
    """Of a part that is loaded on demand, a mere doubt or a need of several GPUs is a note."""
    gap = imported.needs.gap(soname, loaded.folders)
    if not gap or gap.level == "info" or not imported.is_optional(loaded.library):
        return gap
    supplier = suppliers.row_for("not_in_jetpack", soname)
    is_idle = supplier and imported.platform.knowledge.facts(supplier["package"]).idle
    if (is_idle and imported.platform.jetpack) or (gap.level == "warning" and not gap.apt_packages):
        return replace(gap, level="info", message=f"{gap.message} Only an optional part needs it.")
    return gap


def _check_outside(imported: Import) -> Iterator[Finding]:
    gaps = [
        (gap, soname, loaded.library)
        for loaded in imported.trace.used
        for soname in loaded.outside
        if (gap := _gap_of(loaded, soname, imported))
    ]
    # One line for all, so that it also serves a container, which lacks much of JetPack's image.
    certain = {name for gap, _, _ in gaps if not gap.fix for name in gap.apt_packages}
    packages = tuple(sorted(certain))
    apt_line = f"sudo apt-get install {' '.join(packages)}"

    def with_fix(gap: Finding) -> Finding:
        if gap.apt_packages and not gap.fix:
            return replace(gap, fix=apt_line, apt_packages=packages)
        return gap

    return graded(((with_fix(gap), soname, library) for gap, soname, library in gaps), imported)


def _check_run_paths(imported: Import) -> Iterator[Finding]:
    paths = list(dict.fromkeys(path for one in imported.libraries for path in one.run_paths))
    # A wheel that jetwheel built for a named board has no reason to know the build machine.
    is_ours = imported.platform.jetpack and (imported.contents.build_record or {}).get("cross")
    if stubs := list(filter(_STUBS.search, paths)):
        yield LIBRARIES.at(
            "error" if is_ours else "warning",
            f"It looks for libraries among CUDA's stubs, which hold no code: {some(stubs)}.",
            "Link it without that run path, or remove that with `patchelf --set-rpath`.",
        )
    if odd := [path for path in paths if not _USUAL_RUN_PATH.match(path) and path not in stubs]:
        yield LIBRARIES.at(
            # A library that is found only there has a finding of its own.
            "error" if is_ours else "info",
            f"It looks for libraries in folders of the machine that built it: {some(odd)}.",
            "Where those are absent, the libraries must be on the system's path or "
            "LD_LIBRARY_PATH.",
        )


def _check_cuda_variant(imported: Import) -> Iterator[Finding]:
    """Some packages have a name or a release for each CUDA, and open its libraries as they run."""
    contents, jetpack = imported.contents, imported.platform.jetpack
    known = imported.platform.knowledge
    major = known.cuda_major(contents.project, contents.version) if contents.version else None
    if not jetpack or major in (None, jetpack.cuda.major):
        return
    cure = imported.other_wheel
    if variant := known.variant(contents.project, jetpack.cuda.major):
        cure = f"Use {variant.name or contents.project}{variant.releases} in its place."
    yield LIBRARIES.error(
        f"It is for CUDA {major}; JetPack {jetpack.version} has CUDA {jetpack.cuda}.", cure
    )


def _links_jetpacks_toolkit(imported: Import) -> bool:
    """Whether it calls into the board's CUDA libraries, and not into those of a package."""
    jetpack = imported.platform.jetpack
    if imported.needs.on_torch and jetpack and jetpack.server_arm:
        return False  # PyPI's torch brings its own
    outside = (name for loaded in imported.trace.used for name in loaded.outside)
    rows = filter(None, (suppliers.row_for("toolkit", name) for name in outside))
    return any(not imported.dependencies.bringing(row["package"], row["extra"]) for row in rows)


def _check_cuda_version(imported: Import) -> Iterator[Finding]:
    contents, jetpack = imported.contents, imported.platform.jetpack
    cuda = variants.built_with_cuda(contents, imported.libraries)
    if not cuda or not jetpack or cuda <= jetpack.cuda:
        return
    versions = f"It was built with CUDA {cuda}; JetPack {jetpack.version} has CUDA {jetpack.cuda}"
    if cuda.major == jetpack.cuda.major:
        # PTX that is too new has a finding of its own.
        if _links_jetpacks_toolkit(imported):
            yield LIBRARIES.warning(
                f"{versions}, whose libraries it uses. That usually runs, but a newer function "
                "fails.",
                "Confirm it on the board with `jetwheel verify --run`, or take an older release.",
            )
        else:
            yield LIBRARIES.info(f"{versions}, whose driver runs code of a newer minor.")
        return
    message = f"{versions}, whose driver is too old for it."
    essential = [library for library in imported.libraries if not imported.is_optional(library)]
    main = variants.built_with_cuda(contents, essential)
    if main and main.major > jetpack.cuda.major:
        yield LIBRARIES.error(message, imported.other_wheel)
    else:
        message += " That concerns only optional parts of it."
        yield LIBRARIES.warning(message, imported.other_wheel)


def _check_cudnn_version(imported: Import) -> Iterator[Finding]:
    """Compare cuDNN's minor in the build record with JetPack's: torch refuses an older one."""
    contents, jetpack = imported.contents, imported.platform.jetpack
    toolchain = (contents.build_record or {}).get("toolchain")
    links = any(name.startswith("libcudnn.") for name in contents.needed)
    if not (jetpack and links and isinstance(toolchain, dict)):
        return
    with suppress(InvalidVersion):
        built, own = Version(str(toolchain.get("cudnn"))), jetpack.cudnn
        is_newer = built.major == own.major and built.minor > own.minor
        if is_newer and not imported.dependencies.bringing("nvidia-cudnn"):
            yield LIBRARIES.at(
                # The board at hand may have had its cuDNN upgraded.
                "warning" if imported.platform.is_here else "error",
                f"It was built with cuDNN {built}; JetPack {jetpack.version} has cuDNN {own}.",
                imported.other_wheel,
            )


def _check_server_arm(imported: Import) -> Iterator[Finding]:
    platform, dependencies = imported.platform, imported.dependencies
    if not platform.jetpack or platform.jetpack.server_arm:
        return
    rows = [row for row in suppliers.table()["toolkit"] if row.get("kernels")]
    declared = [dependencies.bringing(row["package"], row["extra"]) for row in rows]
    declared.append(dependencies.bringing("nvidia-cudnn"))
    bundled = [
        library.name
        for library in imported.libraries
        if (
            library.name.startswith("libcudnn")
            or suppliers.row_for("toolkit", library.name) in rows
        )
        and library.fatbins
        and not any(code.arch.number == ORIN for fatbin in library.fatbins for code in fatbin.codes)
    ]
    if brought := [*filter(None, declared), *bundled]:
        yield LIBRARIES.error(
            f"It brings server-Arm (SBSA) CUDA libraries ({some(brought)}), which lack sm_87; "
            f"JetPack {platform.jetpack.version} needs its own.",
            imported.other_wheel,
        )
