"""The steps that only a cross build has."""

import re
from pathlib import Path

from jetwheel import process
from jetwheel.planning.cross import emulates_python, wanted_by
from jetwheel.planning.plan import Plan
from jetwheel.recipes.recipe import CrossNeeds
from jetwheel.source import first_release
from jetwheel.tools.cross import cuda, run_paths
from jetwheel.tools.cross.environment import CrossEnvironment, provide_cross_environment
from jetwheel.tools.cross.fetcher import Fetcher

# How CMake, GCC, ld and the loader say that a library or its headers are not there.
_LACKING = re.compile(
    r"(?i)\b(?:can ?not|could not) find (?:-l)?(?P<named>[a-z][\w+-]*)"
    r"|fatal error: (?P<header>[\w+-]+)[\w/.+-]*: No such file"
    r"|\blib(?P<loaded>[\w+-]+)\.so[.0-9]*(?:: cannot open shared|: .* wrong format|, needed by)"
)
_NOT_A_NAME = ("a", "an", "any", "the")


def install_options(plan: Plan) -> list[str]:
    """For uv: an emulated Python needs the target's packages."""
    if not (emulates_python(plan) and plan.target.jetpack):
        return []
    glibc = plan.target.jetpack.glibc
    return [f"--python-platform={plan.target.machine}-manylinux_{glibc.major}_{glibc.minor}"]


def provide_toolchain(plan: Plan, needs: CrossNeeds, fetcher: Fetcher) -> CrossEnvironment:
    assert plan.toolchain
    wanted, nvcc = wanted_by(plan), None
    if wanted.cuda:
        nvcc = plan.toolchain.nvcc or cuda.provide_nvcc(wanted.cuda.version, fetcher)
    if plan.target.jetpack and not plan.package and not first_release.has_begun(plan.tree.source):
        plan.tree.keep_cross_folder_inside()
    return provide_cross_environment(
        plan.tree.cross_folder,
        plan.toolchain,
        fetcher,
        packages=wanted.packages,
        python=wanted.python,
        need=wanted.cuda,
        nvcc=nvcc,
        presets=needs.cache_entries,
        environment=plan.tree.python_link if emulates_python(plan) or plan.package else None,
        emulate=emulates_python(plan),
    )


def clean_run_paths(plan: Plan, wheel: Path, say: process.Say) -> None:
    assert plan.toolchain
    ours = [plan.workspace.root, *filter(None, [plan.toolchain.sysroot])]
    if changed := run_paths.clean_wheel(wheel, plan.tree.cross_folder / "root", ours):
        say(f"  Took this machine's folders off the run path of {', '.join(changed)}.")


def library_hint(plan: Plan, error: str) -> str | None:
    """A cure for a cross build that failed for lack of a library, which this machine may have."""
    if not plan.toolchain or not (found := _LACKING.search(error)):
        return None
    name = (found["named"] or found["header"] or found["loaded"]).lower()
    name = re.sub("^lib|_(library|libraries|include_dirs?)$", "", name).replace("_", "-")
    package = "NAME" if name in _NOT_A_NAME else f"lib{name}-dev"
    return (
        "A cross build sees none of this machine's libraries. If one is missing, name the "
        f"board's package or its .deb file, as in --library {package}."
    )
