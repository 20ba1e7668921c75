"""Turns --project, --with and --package into one list of what is to be built."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from jetwheel import recipes
from jetwheel.errors import Refused
from jetwheel.options.building import BuildOptions
from jetwheel.recipes.recipe import Recipe
from jetwheel.settings import Layer, Setting
from jetwheel.source.spec import Kind, Spec

# --set gives these to every project of --with. Any other goes to the project that knows it.
_FOR_ALL = ("USE_CUDA", "CC", "CXX", "CFLAGS", "CXXFLAGS", "LDFLAGS", "CUDAHOSTCXX", "DEBUG")


@dataclass(frozen=True)
class Wanted:
    """One thing to build, for no target or Python yet: a project's recipe, or a package."""

    what: Recipe | Spec
    switches: tuple[Setting, ...] = ()
    ref: Setting | None = None
    repo: Setting | None = None
    version: Setting | None = None
    # The wheel to build on, where that is not what --torch names.
    torch: Path | None = None
    config_settings: Mapping[str, str] = field(default_factory=dict)
    waived_checks: frozenset[str] = frozenset()


def wanted_by(options: BuildOptions) -> list[Wanted]:
    _refuse_switches_that_have_flags(options.set)
    if not options.package:
        return _projects(options)
    projects = _projects(options) if options.with_ else []
    return projects + _packages(options, projects)


def named(spec: Spec, switches: tuple[Setting, ...]) -> Wanted:
    """Want a package. torch and the other projects are built from their repositories."""
    recipe = recipes.project_of(spec.name) if spec.kind is Kind.NAME else None
    if not recipe:
        return Wanted(spec, switches)
    if not spec.versions:
        return Wanted(recipe, switches)
    ref = Setting("ref", f"v{spec.exact_version()}", f"asked for as {spec}", Layer.FLAG)
    return Wanted(recipe, switches, ref)


def _projects(options: BuildOptions) -> list[Wanted]:
    main = recipes.project_named(options.project)
    by_name = {recipe.name: recipe for recipe in map(recipes.project_named, options.with_)}
    others = [recipe for name, recipe in by_name.items() if name != main.name]
    goes_with_torch = main.package == "torch" or main.needs_torch
    if others and not (goes_with_torch and all(recipe.needs_torch for recipe in others)):
        raise Refused(
            f"{main.name} cannot be built --with {', '.join(options.with_)}.",
            "--with adds projects to a build of PyTorch, as in --with vision,audio.",
        )
    further = [
        Wanted(recipe, tuple(s for s in options.set if s.name in (*recipe.own_switches, *_FOR_ALL)))
        for recipe in others
    ]
    if options.torch and not main.needs_torch:
        if not others:
            raise Refused(
                "--torch names a torch to build on, and nothing is to be built on it.",
                "Add --with vision,audio. To choose the torch to build, use --ref.",
            )
        if options.ref or options.repo:
            raise Refused(
                "With --torch no torch is built, so --ref and --repo would do nothing.",
                "To choose torchvision's, use --project vision, or TORCHVISION_BRANCH.",
            )
        return further
    theirs = {name for recipe in others for name in recipe.own_switches} - {*main.own_switches}
    own = tuple(switch for switch in options.set if switch.name not in theirs)
    return [Wanted(main, own, options.ref, options.repo, options.version), *further]


def _packages(options: BuildOptions, projects: list[Wanted]) -> list[Wanted]:
    specs = list(dict.fromkeys(options.package))
    # Beside --with, the flags about a source and a version are PyTorch's.
    version = None if projects else options.version
    for flag, is_given, cure in (
        ("project", options.project != "pytorch", "Give each a command of its own."),
        ("ref", options.ref and not projects, "Write --package URL@REF, or NAME==VERSION."),
        ("repo", options.repo and not projects, "Write --package URL@REF."),
        ("version", version and len(specs) > 1, "It is one package's; build that alone."),
    ):
        if is_given:
            raise Refused(f"--{flag} does not go with this --package.", cure)
    wanted = []
    for spec in specs:
        one = replace(named(spec, options.set), version=version)
        if options.torch and one.what == recipes.project_of("torch"):
            raise Refused("--torch names a torch, and --package would build one.", "Leave one out.")
        if all(one.what != project.what for project in projects):
            wanted.append(one)
        elif one.ref:
            raise Refused(
                f"--with builds {spec.name} already, and --package names {spec}.",
                "Name them all in --package, as in: torch==2.8.0 torchvision mmcv",
            )
    return wanted


def _refuse_switches_that_have_flags(switches: tuple[Setting, ...]) -> None:
    flags = {"TORCH_CUDA_ARCH_LIST": "--arch", "MAX_JOBS": "--jobs", "CUDA_HOME": "--cuda-home"}
    for switch in switches:
        if switch.name in flags:
            raise Refused(f"--set does not take {switch.name}.", f"Use {flags[switch.name]}.")
