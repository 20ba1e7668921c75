"""What a cross build needs of its toolchain, what that will download, and what would stop it."""

import re
from contextlib import suppress
from dataclasses import dataclass

from packaging.utils import canonicalize_name

from jetwheel.errors import Damaged, Refused
from jetwheel.planning.plan import Plan
from jetwheel.settings import is_on
from jetwheel.tools.cross.cuda import CudaNeed, pinned_libraries, pinned_nvcc
from jetwheel.tools.cross.fetcher import Fetcher
from jetwheel.tools.cross.pinned.parts import megabytes
from jetwheel.tools.cross.python import pinned_python
from jetwheel.tools.cross.root import choose_libraries
from jetwheel.wheel import metadata
from jetwheel.wheel.archive import Archive, read_small

_GET_QEMU = "Run: sudo apt-get install qemu-user"
# By build requirement. Each of these would compile for this machine.
_UNPROVIDED = {
    **dict.fromkeys(("maturin", "setuptools-rust"), "jetwheel has no Rust toolchain for a board"),
    "meson-python": "jetwheel writes no cross file for Meson",
}


@dataclass(frozen=True)
class Wanted:
    """`packages` are the target's libraries, by apt's names."""

    packages: tuple[str, ...]
    python: str | None
    cuda: CudaNeed | None


def emulates_python(plan: Plan) -> bool:
    """Only the target's Python can import the target's torch."""
    return bool(plan.toolchain and plan.config.torch)


def wanted_by(plan: Plan) -> Wanted:
    recipe, switches, jetpack = plan.recipe, plan.switch_values, plan.target.jetpack
    packages = [*recipe.target_libraries(switches).values(), *recipe.optional_headers.values()]
    uses_cudnn, uses_math = is_on(switches.get("USE_CUDNN", "0")), not recipe.needs_only_nvcc
    if emulates_python(plan):  # torch loads what the board would supply
        packages.append("libopenblas-dev")
        uses_cudnn, uses_math = not _torch_brings_cudnn(plan), True
    cudnn = jetpack.cudnn if jetpack and uses_cudnn else None
    return Wanted(
        tuple(dict.fromkeys(packages)),
        plan.python if recipe.builds_for_python else None,
        CudaNeed(plan.config.cuda, uses_math, cudnn) if plan.uses_cuda else None,
    )


def _torch_brings_cudnn(plan: Plan) -> bool:
    assert plan.config.torch
    if not (wheel := plan.config.torch.wheel) or not wheel.is_file():
        return plan.config.torch.is_public
    with suppress(Damaged), Archive(wheel) as archive:  # the check of that torch reports damage
        described = read_small(archive, f"{metadata.dist_info_of(archive)}/METADATA")
        return bool(re.search(rb"(?mi)^Requires-Dist: *nvidia.cudnn", described))
    return False


def obstacles(plan: Plan) -> list[Refused]:
    assert plan.toolchain
    if plan.recipe.uses_tensorrt:
        cause = (
            f"{plan.recipe.package} cannot be cross-compiled, because its build runs the "
            "TensorRT bindings and the modules that it has just compiled."
        )
        cure = f"Build torch here, then on the board: --project {plan.recipe.name} --torch WHEEL."
        return [Refused(cause, cure)]
    asked = plan.package.project.build_requires if plan.package else ()
    if why := next(filter(None, (_UNPROVIDED.get(canonicalize_name(r.name)) for r in asked)), None):
        cause = f"{plan.recipe.package} cannot be cross-compiled, because {why}."
        return [Refused(cause, "Run the same command on the board. Its torch may be built here.")]
    cuda = plan.config.cuda if plan.uses_cuda else None
    found = plan.toolchain.obstacles(cuda, plan.recipe.target_libraries(plan.switch_values))
    if emulates_python(plan) and not plan.toolchain.emulator:
        cause = f"{plan.recipe.package} imports torch as it builds, which needs qemu."
        found.append(Refused(cause, _GET_QEMU))
    return found


def notes(plan: Plan) -> list[str]:
    toolchain, wanted = plan.toolchain, wanted_by(plan)
    assert toolchain
    fetcher = Fetcher(plan.workspace, plan.download_environ)
    chosen = [
        pinned_nvcc(wanted.cuda.version, fetcher) if wanted.cuda and not toolchain.nvcc else None,
        pinned_python(wanted.python, toolchain, fetcher) if wanted.python else None,
        *choose_libraries(toolchain, fetcher, wanted.packages)[0],
    ]
    if wanted.cuda and not toolchain.cuda_in_sysroot(wanted.cuda.version):
        chosen += pinned_libraries(wanted.cuda, toolchain.machine, fetcher)
    said = []
    if missing := [part for part in chosen if part and not part.is_fetched(fetcher)]:
        sizes = ", ".join(f"{part.name} {megabytes(part.size)}" for part in missing)
        total = megabytes(sum(part.size for part in missing))
        said.append(f"The cross toolchain has {total} to download: {sizes}.")
    if not toolchain.emulator and not emulates_python(plan):
        said.append(f"Without qemu some of CMake's checks cannot run. {_GET_QEMU}")
    return said
