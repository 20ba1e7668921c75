"""The `gpu-code` check: would the driver find code for this GPU in every fatbin?"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from enum import Enum, auto

from jetwheel.target.arch import ORIN, Arch, ptx_compiles_for, sass_runs_on
from jetwheel.verify.findings import Finding, Level, some
from jetwheel.verify.platform import Platform
from jetwheel.wheel.contents import Contents
from jetwheel.wheel.fatbin import Code, Fatbin
from jetwheel.wheel.library import Library

CHECK = "gpu-code"
_WITHOUT_GPU_CODE: dict[str, Level] = {
    "torch": "error", "torchvision": "error", "jetwheel-sample": "error", "torchaudio": "warning",
}  # fmt: skip
# NVIDIA's own libraries keep separate fatbins per architecture and pick among them.
_PICKS_ITS_FATBINS = re.compile(
    r"lib(cublas|cudnn|cufft|curand|cusolver|cusparse|cudss|nccl|npp|nvjpeg|nvshmem)"
)


class Fit(Enum):
    EXACT = auto()
    COMPATIBLE = auto()
    PTX = auto()
    PTX_TOO_NEW = auto()
    NONE = auto()


def fit_of(codes: Iterable[Code], gpu: Arch, platform: Platform) -> Fit:
    def fit(code: Code) -> Fit:
        if code.ptx_cuda is None:
            if not sass_runs_on(code.arch, gpu, exact_only=platform.needs_exact_code(gpu)):
                return Fit.NONE
            return Fit.EXACT if code.arch.number == gpu.number else Fit.COMPATIBLE
        if not ptx_compiles_for(code.arch, gpu):
            return Fit.NONE
        return Fit.PTX_TOO_NEW if platform.cuda and code.ptx_cuda > platform.cuda else Fit.PTX

    return min(map(fit, codes), key=lambda fit: fit.value, default=Fit.NONE)


def describe(codes: Iterable[Code]) -> str:
    """As "sm_80, 90, 120 and PTX for 120"."""
    codes = list(codes)
    sass = sorted({code.arch for code in codes if code.ptx_cuda is None})
    ptx = sorted({code.arch for code in codes if code.ptx_cuda})
    parts = [
        prefix + ", ".join(arch.short for arch in archs)
        for prefix, archs in (("sm_", sass), ("PTX for ", ptx))
        if archs
    ]
    return " and ".join(parts) or "no code"


def _judged_fatbins(library: Library) -> Counter[Fatbin]:
    with_kernels = Counter(
        {fatbin: n for fatbin, n in library.fatbins.items() if fatbin.has_kernels}
    )
    if with_kernels and _PICKS_ITS_FATBINS.match(library.name):
        return Counter(
            [Fatbin(frozenset(code for fatbin in with_kernels for code in fatbin.codes), True)]
        )
    return with_kernels


def _cure(gpu: Arch, platform: Platform) -> str:
    build = (
        f"nox -s build-{platform.jetpack.python}"
        if platform.jetpack
        else f"nox -s build-3.12 -- --arch {gpu.capability}"
    )
    if platform.needs_exact_code(gpu):
        return f"Build for {gpu.capability}, which no wheel on PyPI has: {build}"
    return (
        f"Use a cu130 wheel, or build: {build}"
        if gpu.number in (ORIN, 110)
        else f"Use a wheel with {gpu.sm}, or build: {build}"
    )


def check_gpu_code(
    contents: Contents, libraries: list[Library], platform: Platform
) -> Iterator[Finding]:
    fatbins = {
        library.name: judged for library in libraries if (judged := _judged_fatbins(library))
    }
    if fatbins:
        for gpu in platform.gpus:
            yield from _check_for(gpu, fatbins, platform)
    elif not contents.flaws.unreadable and not any(
        library.damage for library in contents.libraries
    ):
        level = _WITHOUT_GPU_CODE.get(contents.project, "info")
        if level == "info":
            yield Finding(CHECK, level, "It holds no GPU code.")
        else:
            cure = (
                _cure(platform.gpus[0], platform)
                if platform.gpus
                else "Use a CUDA wheel, or build one."
            )
            forced = (
                " Build torchvision with FORCE_CUDA=1." if contents.project == "torchvision" else ""
            )
            yield Finding(
                CHECK,
                level,
                f"This {contents.project} is CPU-only: it holds no GPU code.",
                cure + "." * bool(forced) + forced,
            )


def _check_for(
    gpu: Arch, fatbins: dict[str, Counter[Fatbin]], platform: Platform
) -> Iterator[Finding]:
    counts: Counter[Fit] = Counter()
    codes: dict[Fit, set[Code]] = defaultdict(set)
    names: dict[Fit, list[str]] = defaultdict(list)
    for name, of_library in fatbins.items():
        for fatbin, count in of_library.items():
            fit = fit_of(fatbin.codes, gpu, platform)
            counts[fit] += count
            codes[fit] |= fatbin.codes
            names[fit].append(name)
    total = counts.total()

    def has(fit: Fit) -> str:
        share = f" in {counts[fit]} of {total} fatbins" if counts[fit] < total else ""
        return f"{some(names[fit])} has {'only ' * bool(share)}{describe(codes[fit])}{share}"

    needs = f"{platform.gpu_name} needs {gpu.sm}"
    if counts[Fit.NONE]:
        exactly = (
            f" exactly on JetPack {platform.jetpack.version}"
            if platform.jetpack and platform.needs_exact_code(gpu)
            else ""
        )
        yield Finding(CHECK, "error", f"{has(Fit.NONE)}; {needs}{exactly}.", _cure(gpu, platform))
    if counts[Fit.PTX_TOO_NEW]:
        message = f"{has(Fit.PTX_TOO_NEW)}; {needs}, and its CUDA {platform.cuda} driver is too old to compile that PTX."
        yield Finding(CHECK, "error", message, _cure(gpu, platform))
    if counts[Fit.PTX]:
        message = (
            f"{has(Fit.PTX)}; {needs}. The driver will compile the PTX, so the first run is slow."
        )
        yield Finding(CHECK, "warning", message, _cure(gpu, platform))
    if counts[Fit.COMPATIBLE]:
        usable = max(
            c.arch for c in codes[Fit.COMPATIBLE] if not c.ptx_cuda and sass_runs_on(c.arch, gpu)
        )
        runs = (
            f"is reported to run on Orin with JetPack 7.2; torch may warn about capability {gpu.capability}"
            if gpu.number == ORIN
            else f"runs on {gpu.capability}"
        )
        yield Finding(
            CHECK,
            "info",
            f"{has(Fit.COMPATIBLE)}. There is no {gpu.sm}, but {usable.sm} code {runs}.",
            "Confirm it there with `invoke verify --run`.",
        )
    if counts[Fit.EXACT] == total:
        every = f"all {total} fatbins" if total > 1 else "its fatbin"
        yield Finding(
            CHECK, "info", f"{gpu.sm} is in {every} (it has {describe(codes[Fit.EXACT])})."
        )
