"""Turns the values of --package into plans, for one target and Python."""

import re
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from jetwheel import recipes
from jetwheel.errors import Refused
from jetwheel.files import local_path
from jetwheel.planning.packages import rules
from jetwheel.planning.packages.locating import Locator
from jetwheel.planning.plan import Plan, make_plan
from jetwheel.planning.planner import Planner
from jetwheel.process import Say
from jetwheel.recipes.package import PackageRules, varied
from jetwheel.recipes.recipe import Recipe
from jetwheel.settings import FileValue, ListedValue, Request
from jetwheel.source.packages.spec import Kind, Spec, parse_spec
from jetwheel.targets.host import Host
from jetwheel.workspace import Workspace


def read_specs(request: Request) -> list[Spec]:
    _refuse_package_as_index(request.packages)
    if not request.package:
        return []
    specs = list(dict.fromkeys(map(parse_spec, request.package)))
    own = _for_packages(request)
    for flag, is_given, cure in (
        ("project", own.project != Request.project, "Give each a command of its own."),
        ("ref", own.ref, "Write --package URL@REF, or NAME==VERSION."),
        ("repo", own.repo, "Write --package URL@REF."),
        ("version", own.version and len(specs) > 1, "It is one package's; build that alone."),
    ):
        if is_given:
            raise Refused(f"--{flag} does not go with this --package.", cure)
    return specs


def _for_packages(request: Request) -> Request:
    """--with makes it a build of PyTorch, whose source and version the flags then name."""
    if not request.with_:
        return request
    return replace(request, with_=(), ref=None, repo=None, version=None)


def _refuse_package_as_index(text: str | None) -> None:
    """One letter too many would otherwise start a build of PyTorch."""
    if not text or isinstance(text, FileValue):
        return
    is_source = any((local_path(text) / name).exists() for name in ("setup.py", "pyproject.toml"))
    is_repository = re.search(r"^git[+@]|\.git(@|/?$)|//git(hub|lab)\.com/|\.tar\.gz$", text)
    is_name = "/" not in text and not local_path(text).exists()
    if is_source or is_repository or is_name:
        raise Refused(
            "--packages takes an index or a folder of wheels, for the build's requirements.",
            "To build something, write --package, without the s.",
        )


def locator(
    request: Request, host: Host, cleanup: ExitStack, keep: bool, update: bool, say: Say
) -> Locator:
    environ = Planner(request, PackageRules(), host).download_environ()
    return Locator(Workspace.locate(host.environ), environ, cleanup, keep, update, say)


def away_from_sources(request: Request, host: Host) -> Path | None:
    """Another workspace, if the default one, the current folder, lies in a folder to be built."""
    root, is_chosen = Workspace.locate(host.environ).root, host.environ.get("JETWHEEL_HOME")
    for spec in read_specs(request):
        if spec.kind is not Kind.FOLDER or not root.is_relative_to(spec.location):
            continue
        if not is_chosen:
            home = Path(host.environ.get("HOME") or Path.home())
            return Path(host.environ.get("XDG_DATA_HOME") or home / ".local/share", "jetwheel")
        if root == Path(spec.location):
            raise Refused(
                f"JETWHEEL_HOME is {root}, the very folder that is to be built.",
                "Set it to another folder, or unset it.",
            )
    return None


def plans(
    request: Request,
    specs: Sequence[Spec],
    host: Host,
    locator: Locator,
    gpu_optional: bool,
    earlier: Sequence[Plan] = (),
) -> list[Plan]:
    """The `earlier` plans come first, then torch and the projects with rules of their own."""
    request, found = _for_packages(request), list(earlier)
    torch = next((plan.pending_torch for plan in found if plan.pending_torch), None)
    for recipe in recipes.RECIPES.values():
        for spec in (spec for spec in specs if _project_of(spec) is recipe):
            if not any(plan.recipe is recipe for plan in earlier):
                found.append(make_plan(_as_project(request, spec, recipe), recipe, host, torch))
                torch = found[-1].pending_torch or torch
            elif spec.versions:
                raise Refused(
                    f"--with builds {recipe.package} already, and --package names {spec}.",
                    "Name them all in --package, as in: torch==2.8.0 torchvision mmcv",
                )
    # All take the Python of a given torch wheel, so that they install together.
    planner = Planner(request, varied(PackageRules(), needs_torch=True), host)
    target = planner.target()
    python = planner.python(target)[0]
    request = replace(
        request, python=request.python or ListedValue(python, planner.choices[-1].origin)
    )
    located = [locator.locate(spec, python, target) for spec in specs if not _project_of(spec)]
    given = [
        (one, rules.recipe_for(one, host.environ, gpu_optional=gpu_optional)) for one in located
    ]
    for package, recipe in rules.in_dependency_order(given):
        found.append(make_plan(request, recipe, host, torch, package))
    return found


def _project_of(spec: Spec) -> Recipe | None:
    named = (r for r in recipes.RECIPES.values() if r.package.replace("_", "-") == spec.name)
    return next(named, None) if spec.kind is Kind.NAME else None


def _as_project(request: Request, spec: Spec, recipe: Recipe) -> Request:
    if recipe.package == "torch" and request.torch:
        raise Refused("--torch names a torch, and --package would build one.", "Leave one out.")
    ref = f"v{spec.exact_version()}" if spec.versions else None
    return replace(request, project=recipe.name, ref=ref, package=())
