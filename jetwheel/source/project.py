"""Reads a project's build files, without running any of them."""

import ast
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from jetwheel.errors import Refused
from jetwheel.files import read_text, read_toml
from jetwheel.resolve.declared import (
    Declared,
    parse_script,
    read_declared,
    table_in,
    valid_requirements,
)
from jetwheel.targets.releases import TORCH_PACKAGES

_OTHER_BUILD_FILES = (
    "CMakeLists.txt", "*/CMakeLists.txt", "cmake/*.cmake", "meson.build", "*/meson.build",
)  # fmt: skip
_MOST_SCRIPTS = 50
_DEEPEST_CRATE = 4
_FINDS_TORCH = re.compile(r"(?im)^[^#\n]*(find_package *\( *Torch\b|import torch\b)")
# Switches by which a setup.py is told to compile, and not to fall back or download.
_FORCING = re.compile(r"""["'](\w*FORCE_(?:BUILD|CUDA))["'](?:[^\n=]*== *["'](\w+)["'])?""")
_FIXED_CODE = re.compile(r"\bcode=\W{0,3}sm_([0-9]+[af]?)|-arch[= ]sm_([0-9]+[af]?)")
_FIXED_LIST = re.compile(
    r"""CUDA_ARCHITECTURES[ "']+([0-9][\w ;-]*)|TORCH_CUDA_ARCH_LIST["']\] *= *["']([0-9][^"']*)"""
)
REQUIREMENT_FILES = ("requirements-build.txt", "requirements.txt")
# Their path must name no Python, so they are installed outside the build's environment.
_TOOLS = ("cmake", "ninja")
# These are in old requirements.txt files; some have no aarch64 wheel.
_FOR_TESTS = {"lintrunner", "expecttest", "hypothesis", "optree", "types-dataclasses"}
_BUILD_FILES = (
    "setup.py", "pyproject.toml", "CMakeLists.txt", "*/CMakeLists.txt", "cmake/**/*.cmake",
    "tools/*.py", "tools/setup_helpers/*.py", "aten/src/ATen/CMakeLists.txt",
    "scripts/build_wheel.py", "cpp/cmake/**/*.cmake",
)  # fmt: skip


@dataclass(frozen=True)
class Project(Declared):
    """Adds what the build files say of the build."""

    build_requires: tuple[Requirement, ...]
    # The top-level modules that its build scripts import.
    build_imports: frozenset[str]
    needs_torch: bool
    forcing_switches: Mapping[str, str]
    fixed_archs: tuple[str, ...]
    has_cuda_files: bool

    @property
    def uses_rust(self) -> bool:
        names = {*self.build_imports, *(one.name for one in self.build_requires)}
        return any(canonicalize_name(name) in ("maturin", "setuptools-rust") for name in names)

    def requirements_on(self, name: str, markers: Mapping[str, str]) -> list[Requirement]:
        return [
            one
            for one in (*self.build_requires, *self.requires)
            if canonicalize_name(one.name) == name and _applies(one, markers)
        ]


def _applies(requirement: Requirement, markers: Mapping[str, str]) -> bool:
    with suppress(ValueError):
        return not requirement.marker or requirement.marker.evaluate({**markers} | {"extra": ""})
    return False


def read_project(folder: Path, shown_as: str) -> Project:
    if (pyproject := _pyproject(folder)) is None:
        raise _no_build_file(folder, shown_as)
    scripts = _scripts(folder)
    build_requires = valid_requirements(table_in(pyproject, "build-system").get("requires"))
    imports = frozenset(n.partition(".")[0] for tree in scripts.values() for n in _imported(tree))
    python_text = "\n".join(map(read_text, scripts))
    other_text = "\n".join(read_text(p) for glob in _OTHER_BUILD_FILES for p in folder.glob(glob))
    needed = imports | {canonicalize_name(one.name) for one in build_requires}
    forcing = sorted(_FORCING.findall(python_text))
    return Project(
        **vars(read_declared(folder)),
        build_requires=build_requires,
        build_imports=imports,
        needs_torch="torch" in needed or bool(_FINDS_TORCH.search(other_text)),
        forcing_switches={name: value or "1" for name, value in forcing},
        fixed_archs=_fixed_archs(f"{python_text}\n{other_text}"),
        has_cuda_files=any(folder.rglob("*.cu")),
    )


def _pyproject(folder: Path) -> dict[str, Any] | None:
    """Empty for a project with only a setup.py, and None for a folder with neither."""
    if (folder / "pyproject.toml").is_file():
        return read_toml(folder / "pyproject.toml")
    return {} if (folder / "setup.py").is_file() else None


def _no_build_file(folder: Path, shown_as: str) -> Refused:
    inner = sorted(
        {str(p.parent) for name in ("setup.py", "pyproject.toml") for p in folder.glob(f"*/{name}")}
    )
    cure = "Give the source of a Python package."
    if inner:
        cure = f"Its folder {Path(inner[0]).name} has one: give that, or #subdirectory= in a URL."
    elif any(folder.glob("*.whl")):
        cure = "A folder of wheels for the build's requirements goes to --packages, with an s."
    return Refused(f"{shown_as} has neither pyproject.toml nor setup.py, so cannot be built.", cure)


def _scripts(folder: Path) -> dict[Path, ast.AST]:
    """setup.py, and the project's own modules that it imports."""
    waiting = [folder / "setup.py"]
    found: dict[Path, ast.AST] = {}
    while waiting and len(found) < _MOST_SCRIPTS:
        if (path := waiting.pop(0)) in found or not path.is_file():
            continue
        found[path] = parse_script(path)
        for module in _imported(found[path]):
            place = folder.joinpath(*module.split("."))
            waiting += [place.with_name(f"{place.name}.py"), place / "__init__.py"]
    return found


def _imported(tree: ast.AST) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
            yield node.module


def _fixed_archs(text: str) -> tuple[str, ...]:
    text = re.sub(r"(?m)^\s*#.*", "", text)
    names = {"".join(groups) for groups in _FIXED_CODE.findall(text)}
    for groups in _FIXED_LIST.findall(text):
        names.update(re.findall(r"[0-9]{2,3}[af]?", "".join(groups).replace(".", "")))
    return tuple(sorted(names, key=lambda name: (int(name.rstrip("af")), name)))


@dataclass(frozen=True)
class BuildSystem:
    """`left_out` gives the reason for each line that is in none of the lists."""

    backend: str
    requirements: tuple[str, ...]
    tools: tuple[Requirement, ...] = ()
    torch: tuple[Requirement, ...] = ()
    left_out: Mapping[str, str] = field(default_factory=dict)

    @property
    def is_scikit_build(self) -> bool:
        return self.backend.startswith("scikit_build_core")


def read_build_system(source: Path, files: Sequence[str] = REQUIREMENT_FILES) -> BuildSystem:
    if (pyproject := _pyproject(source)) is None:
        raise Refused(
            f"{source} has neither pyproject.toml nor setup.py, so there is nothing to build.",
            "Check --repo and --ref.",
        )
    table = pyproject.get("build-system", {})
    try:
        wanted = [Requirement(text) for text in table.get("requires", ["setuptools", "wheel"])]
    except (InvalidRequirement, TypeError, AttributeError) as error:
        raise Refused(
            f"{source}/pyproject.toml has a build requirement that is not valid: {error}",
            "Correct build-system.requires there.",
        ) from error
    declared, left_out = {canonicalize_name(one.name) for one in wanted}, {}
    listing = next((source / name for name in files if (source / name).exists()), None)
    for line in _lines_of(listing, set()) if listing else ():
        try:
            listed = Requirement(line)
        except InvalidRequirement:
            left_out[line] = "not of the form NAME, NAME==VERSION or NAME @ URL"
            continue
        if canonicalize_name(listed.name) in _FOR_TESTS - declared:
            left_out[line] = "only for tests"
        else:
            wanted.append(listed)

    def named(names: Sequence[str]) -> tuple[Requirement, ...]:
        return tuple(one for one in wanted if canonicalize_name(one.name) in names)

    tools, torch = named(_TOOLS), named(TORCH_PACKAGES)
    ordinary = [str(one) for one in wanted if one not in (*tools, *torch)]
    backend = table.get("build-backend", "setuptools.build_meta:__legacy__")
    return BuildSystem(backend, tuple(dict.fromkeys([*ordinary, "build"])), tools, torch, left_out)


def _lines_of(listing: Path, seen: set[Path]) -> Iterator[str]:
    """A requirements file's lines, with those of the files that it includes."""
    seen.add(listing.resolve())
    for raw in re.sub(r"\\\n", " ", read_text(listing)).splitlines():
        line = re.sub(r"(^|\s)#.*|\s--hash[= ]\S+", "", raw).strip()
        included = re.fullmatch(r"(?:-r|--requirement=?)\s*(.+)", line)
        if included and (path := listing.parent / included[1]).is_file():
            yield from () if path.resolve() in seen else _lines_of(path, seen)
        elif line:
            yield line


def _texts(source: Path, suffixes: tuple[str, ...]) -> Iterator[str]:
    for glob in _BUILD_FILES:
        if glob.endswith(suffixes):
            yield from map(read_text, source.glob(glob))


def variables_named_in(source: Path) -> set[str]:
    """The environment variables that the build may read. In Python any quoted capitals may be."""
    names: set[str] = set()
    for text in _texts(source, (".py", ".toml")):
        names.update(re.findall(r"""["']([A-Z_][A-Za-z0-9]*_\w+|[A-Z]{2,})["']""", text))
    for text in _texts(source, (".txt", ".cmake")):
        names.update(re.findall(r"ENV[{ ](\w+)", text))
        for package in re.findall(r"(?:find_package|FIND_PACKAGE) *\( *(\w+)", text):
            names |= {f"{package}_DIR", f"{package}_ROOT", f"{package.upper()}_ROOT"}
    return names


def cargo_manifests(source: Path) -> list[Path]:
    """Find the crates that a Python package builds: those that it names, or else the topmost."""
    tool = table_in(_pyproject(source) or {}, "tool")
    named = [table_in(tool, "maturin").get("manifest-path")]
    for kind in ("ext-modules", "bins"):
        listed = table_in(tool, "setuptools-rust").get(kind)
        if isinstance(listed, list):
            named += [one.get("path") for one in listed if isinstance(one, dict)]
    found = [source / name for name in named if isinstance(name, str)]
    for depth in range(_DEEPEST_CRATE):
        found = found or sorted(source.glob("*/" * depth + "Cargo.toml"))
    return list(dict.fromkeys(found))


def has_own_job_pools(source: Path) -> bool:
    return any("JOB_POOLS" in text for text in _texts(source, (".txt", ".cmake")))
