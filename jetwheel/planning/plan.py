"""Turns a request into a plan: every setting decided and checked, and nothing changed."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from packaging.version import Version

from jetwheel.download import Source
from jetwheel.errors import Refused
from jetwheel.patching.fixes import Fix, FixContext, load_fixes
from jetwheel.planning import compatibility
from jetwheel.planning.packages import rules
from jetwheel.planning.packages.locating import Package
from jetwheel.planning.planner import Planner
from jetwheel.planning.versions import package_version, release_of, version_for
from jetwheel.recipes.package import PackageRules
from jetwheel.recipes.recipe import Configuration, Recipe
from jetwheel.settings import Request, Setting, is_on, merge_switches, origin_of, user_switches
from jetwheel.source import first_release
from jetwheel.targets.host import Host
from jetwheel.targets.jetpack import Target
from jetwheel.targets.releases import PYTHONS, default_ref
from jetwheel.targets.toolkit import Toolkit
from jetwheel.tools.base_torch import BaseTorch
from jetwheel.tools.cross.toolchain import Toolchain
from jetwheel.tools.indexes import is_offline
from jetwheel.tools.shared_cache import SharedCache
from jetwheel.wheel import versioning
from jetwheel.wheel.metadata import WheelName
from jetwheel.workspace import Tree, Workspace

ALL_PYTHONS = "all"


@dataclass(frozen=True)
class Plan:
    recipe: Recipe
    host: Host
    workspace: Workspace
    tree: Tree
    target: Target
    config: Configuration
    repo: str
    toolkit: Toolkit | None
    jobs: int
    env_backend: str
    cluster: str | None
    # None keeps upstream's version, or waits for the checkout of a branch.
    version: Version | None
    build_tag: str | None
    choices: tuple[Setting, ...]
    switches: tuple[Setting, ...]
    fixes: tuple[Fix, ...]
    notes: tuple[str, ...]
    warnings: tuple[str, ...]
    # The user's environment, with what --packages and --offline stand for.
    download_environ: Mapping[str, str] = field(default_factory=dict)
    interpreter: Path | None = None
    # None for a native build.
    toolchain: Toolchain | None = None
    update: bool = False
    asked_version: Setting | None = None
    # Those among the warnings that the recipe gave, which a checkout or a torch may change.
    recipe_warnings: tuple[str, ...] = ()
    # What --package named. Its version is given to the wheel only after the build.
    package: Package | None = None
    # Wheels of the same command that this build needs, once they are built.
    built_first: tuple[Path, ...] = ()
    shared_cache: SharedCache | None = None

    @property
    def offline(self) -> bool:
        return is_offline(self.download_environ)

    @property
    def python(self) -> str:
        return self.config.python

    @property
    def fix_context(self) -> FixContext:
        config, torch = self.config, self.config.torch
        version, files = (torch.version, torch.files) if torch else (None, None)
        is_old = first_release.has_begun(self.tree.source)
        return FixContext(config.release, config.cuda, config.archs, version, files, is_old)

    @property
    def switch_values(self) -> dict[str, str]:
        return {switch.name: switch.value for switch in self.switches}

    @property
    def pending_torch(self) -> BaseTorch | None:
        """If this builds torch: that torch, for the plans that are to be built on it."""
        if self.recipe.package != "torch":
            return None
        assumed = Version(default_ref(self.python, self.config.cuda))
        version = self.version or self.config.release
        return BaseTorch(version or assumed, is_assumed=not version, is_pending=True)

    @property
    def jobs_are_users(self) -> bool:
        return any(choice.name == "jobs" and choice.from_user for choice in self.choices)

    @property
    def uses_cuda(self) -> bool:
        return self.recipe.needs_cuda and is_on(self.switch_values.get("USE_CUDA", "1"))


def choose_shared_cache(planner: Planner) -> SharedCache | None:
    if not (chosen := planner.given("shared-cache", "JETWHEEL_SHARED_CACHE")):
        return None
    cache = SharedCache.parse(chosen.value)
    if planner.request.offline and not cache.is_folder:
        planner.notes.append(f"The shared cache {cache.name} is not used, since this is --offline.")
        return None
    planner.settle("shared-cache", cache.name, chosen)
    return cache


def make_plan(
    request: Request,
    recipe: Recipe,
    host: Host,
    pending_torch: BaseTorch | None = None,
    package: Package | None = None,
) -> Plan:
    planner = Planner(request, recipe, host, pending_torch=pending_torch)
    workspace = Workspace.locate(host.environ)
    target = planner.target()
    python, interpreter = planner.python(target)
    archs = planner.archs(target)
    toolkit, cuda = planner.cuda(target, archs)
    public = rules.torch_range(package, recipe, python, target.machine) if package else None
    torch = planner.torch(python, cuda, target, archs, public)
    tensorrt = planner.tensorrt(target)
    ref = package.ref if package else planner.ref(python, cuda, torch, tensorrt)
    repo = str(package.spec) if package else planner.repo()
    tree = workspace.tree(recipe.name, ref, target.name)
    release, source = (package.version, package.folder) if package else planner.release(ref, tree)

    chosen = user_switches(host.environ, request.set, recipe.renamed_switches, recipe.own_switches)
    _refuse_switches_with_flags(chosen)
    config = Configuration(
        ref, release, source, python, cuda, archs, target.machine, chosen, torch, tensorrt
    )
    switches = merge_switches(recipe.default_switches(config), chosen)
    values = {switch.name: switch.value for switch in switches}
    planner.warnings += compatibility.judge_archs(archs, cuda, target)
    planner.warnings += (recipe_warnings := recipe.judge(config, values))
    fix_folders = workspace.patch_folders(recipe.name)
    if package:
        version = _settle_package(planner, package, config)
        fix_folders += rules.own_fix_folders(recipe)
    else:
        version = planner.version(config, is_on(values.get("USE_CUDA", "1")))
    return Plan(
        recipe=recipe,
        host=host,
        workspace=workspace,
        tree=tree,
        target=target,
        config=config,
        repo=repo,
        toolkit=toolkit,
        version=version,
        build_tag=planner.build_tag(),
        jobs=planner.jobs(),
        env_backend=planner.env_backend(),
        cluster=planner.cluster(),
        shared_cache=choose_shared_cache(planner),
        download_environ=planner.download_environ(),
        interpreter=interpreter,
        toolchain=planner.toolchain(target, cuda, chosen.get("CXX")),
        switches=switches,
        fixes=load_fixes(dict.fromkeys(fix_folders)),
        choices=tuple(planner.choices),
        notes=(*planner.notes, *recipe.notes),
        warnings=tuple(planner.warnings),
        asked_version=planner.asked_version,
        recipe_warnings=tuple(recipe_warnings),
        package=package,
    )


def _settle_package(planner: Planner, package: Package, config: Configuration) -> Version | None:
    recipe = planner.recipe
    assert isinstance(recipe, PackageRules)
    rules.judge(package, recipe, config)
    planner.settle("package", package, origin_of(planner.request.package[0], "package"))
    planner.settle("recipe", recipe.owner, recipe.evidence)
    if recipe.cmake:
        planner.settle("cmake", " ".join(recipe.cmake_options()), "recipe")
    version, row = package_version(planner.asked_version, recipe, config, package.version)
    planner.choices.append(row)
    planner.notes += [*package.remarks, *rules.architecture_notes(package, config.archs)]
    return version


def with_checkout(plan: Plan) -> Plan:
    """The same settings, now that the checkout can tell a branch's release and commit."""
    release, source = release_of(plan.recipe, plan.config.ref, plan.tree)
    return _with_config(plan, replace(plan.config, release=release, source=source))


def with_torch(plan: Plan, wheel: Path, origin: str = "built first") -> Plan:
    """The same settings, now that the torch to build on has been built or downloaded."""
    torch = BaseTorch(WheelName.parse(wheel.name).version, Source(str(wheel)), wheel)
    row = Setting("torch", str(wheel), origin)
    return _with_config(plan, replace(plan.config, torch=torch), row)


def _with_config(plan: Plan, config: Configuration, *rows: Setting) -> Plan:
    switches = merge_switches(plan.recipe.default_switches(config), config.chosen)
    plan = replace(plan, config=config, switches=switches)
    judged = tuple(plan.recipe.judge(config, plan.switch_values))
    if plan.package:
        version, row = package_version(plan.asked_version, plan.recipe, config, config.release)
    else:
        version, row, _ = version_for(plan.asked_version, config, plan.uses_cuda)
    changed = {setting.name: setting for setting in (row, *rows)}
    return replace(
        plan,
        version=version,
        choices=tuple(changed.get(choice.name, choice) for choice in plan.choices),
        warnings=(*(line for line in plan.warnings if line not in plan.recipe_warnings), *judged),
        recipe_warnings=judged,
    )


def _refuse_switches_with_flags(chosen: Mapping[str, Setting]) -> None:
    flags = {"TORCH_CUDA_ARCH_LIST": "--arch", "MAX_JOBS": "--jobs", "CUDA_HOME": "--cuda-home"}
    for name in chosen.keys() & flags.keys():
        raise Refused(f"--set does not take {name}.", f"Use {flags[name]}.")


def fix_context_of(
    source: Path, request: Request, recipe: Recipe, host: Host
) -> tuple[FixContext, list[str]]:
    """What is being built in a tree that jetwheel did not clone, and any notes about that."""
    planner = Planner(request, recipe, host)
    target = planner.target()
    archs = planner.archs(target)
    release = versioning.version_of_tag(request.ref or "") or recipe.release_in(source)
    cuda = planner.cuda(target, archs)[1]
    torch = planner.torch(None, cuda, target, archs)
    is_old = first_release.has_begun(source)
    version, files = (
        (torch.version, torch.files) if torch and not torch.is_assumed else (None, None)
    )
    return FixContext(release, cuda, archs, version, files, is_old), planner.notes


def release_and_pythons(
    request: Request, recipe: Recipe, host: Host
) -> tuple[str, tuple[str, ...]]:
    """The one ref that `--python all` builds, and the Pythons that it supports."""
    planner = Planner(request, recipe, host)
    target = planner.target()
    archs = planner.archs(target)
    cuda = planner.cuda(target, archs)[1]
    torch = planner.torch(None, cuda, target, archs)
    ref = planner.ref(None, cuda, torch, planner.tensorrt(target))
    tree = Workspace.locate(host.environ).tree(recipe.name, ref, target.name)
    if torch and torch.python:
        return ref, (torch.python,)
    if not (pythons := recipe.pythons(*planner.release(ref, tree))):
        raise Refused(
            f"{ref} supports none of Python {', '.join(PYTHONS)}.", "Choose an earlier --ref."
        )
    return ref, pythons
