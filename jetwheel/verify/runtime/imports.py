"""What to import of a package, which its name does not say: pillow is PIL."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from packaging.utils import canonicalize_name

from jetwheel.recipes import package_recipe
from jetwheel.verify.loading.python_code import installed_path
from jetwheel.verify.loading.trace import module_of
from jetwheel.wheel.archive import Files, read_small
from jetwheel.wheel.contents import Contents
from jetwheel.wheel.metadata import read_headers
from jetwheel.workspace import Workspace

_TAGGED = r"\.(?:cpython-[^.]+|abi3)\.so"
_MODULE_FILE = re.compile(rf"(\w+)(?:\.py|{_TAGGED})|(?!lib)(\w+)\.so")
# Packed by mistake, or programs: importing one may do anything, and proves nothing.
_STRAY = re.compile(
    r"tests?|testing|docs?|examples?|samples?|bench(marks?)?|scripts|bin|build|csrc|third_party"
    r"|setup|conftest|test_\w+|__\w+"
)
_DEEPEST_NAMESPACE = 5


@dataclass(frozen=True)
class Subject:
    """What one run of the probe tries."""

    modules: tuple[str, ...]
    # The files of its extension modules, for a package whose import loads none of them.
    extensions: tuple[str, ...] = ()
    # Known-answer checks, as Python source, by device.
    checks: Mapping[str, str] = field(default_factory=dict)
    # An extension of torch finds torch's libraries only once they are loaded.
    needs_torch: bool = False
    # The packages that only an extra asks for, as a module would be spelt.
    extras: frozenset[str] = frozenset()
    # Without any, a run that has no GPU leaves nothing out.
    has_gpu_code: bool = True


def subject_of(contents: Contents, workspace: Workspace) -> Subject:
    """Find what to try of a wheel or an installed package, without running any of it."""
    assert contents.origin
    recipe = package_recipe(contents.project, workspace)
    compiled = filter(None, map(module_of, contents.libraries))
    for_ctypes = {installed_path(one.library.path) for one in compiled if not one.has_entry_point}
    with contents.origin.open() as files:
        names = [name for name in _on_import_path(files) if name not in for_ctypes]
        modules = (
            recipe.imports
            or _declared(files, contents.dist_info)
            or top_level_modules(names)
            or _of_editable(files, contents.dist_info)
        )
    folders = tuple(module.replace(".", "/") + "/" for module in modules)
    extensions = [n for n in names if n.startswith(folders) and re.search(f"{_TAGGED}$", n)]
    needs_torch = "libc10.so" in contents.needed
    extras = frozenset(
        canonicalize_name(requirement.name).replace("-", "_")
        for requirement in contents.requirements
        if "extra ==" in str(requirement.marker)
    )
    has_gpu_code = any(library.fatbins for library in contents.libraries)
    return Subject(
        tuple(modules), tuple(sorted(extensions)), recipe.check, needs_torch, extras, has_gpu_code
    )


def top_level_modules(names: Sequence[str]) -> list[str]:
    """The outermost modules and packages among these files, looking into namespace packages."""
    found = sorted(set(_outermost([name.split("/") for name in names], ())))
    wanted = [parts for parts in found if not any(map(_STRAY.fullmatch, parts))]
    only_one = [parts for parts in found if len(parts) == len(found) == 1 and parts[0][:2] != "__"]
    return [".".join(parts) for parts in wanted or only_one]


def _outermost(paths: Sequence[list[str]], parents: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    folders: dict[str, list[list[str]]] = {}
    for first, *rest in paths:
        if rest and first.isidentifier():
            folders.setdefault(first, []).append(rest)
        elif not rest and (module := _module_in(first)):
            yield (*parents, module)
    for name, inside in folders.items():
        if any(len(path) == 1 and _module_in(path[0]) == "__init__" for path in inside):
            yield (*parents, name)
        # A module hides a namespace package of its name.
        elif len(parents) < _DEEPEST_NAMESPACE and [f"{name}.py"] not in paths:
            yield from _outermost(inside, (*parents, name))


def _module_in(file: str) -> str | None:
    match = _MODULE_FILE.fullmatch(file)
    name = match and (match[1] or match[2])
    return name if name and name.isidentifier() else None


def _on_import_path(files: Files) -> list[str]:
    """Each file's name from the folder of sys.path that it will lie in."""
    placed = {installed_path(name): name for name in files.sizes}
    added = [
        line.strip().removeprefix("./").rstrip("/") + "/"
        for name, member in placed.items()
        if name.endswith(".pth") and "/" not in name
        for line in read_small(files, member).decode(errors="replace").splitlines()
    ]
    return [
        name.removeprefix(next((folder for folder in added if name.startswith(folder)), ""))
        for name in placed
    ]


def _declared(files: Files, dist_info: str) -> list[str]:
    lines = read_headers(files, f"{dist_info}/METADATA").get_all("Import-Name", [])
    return _dotted_names([str(line).partition(";")[0].strip() for line in lines])


def _of_editable(files: Files, dist_info: str) -> list[str]:
    """Read the modules of an editable install from top_level.txt, since it lists no code."""
    listing = f"{dist_info}/top_level.txt"
    if listing not in files.sizes or not any(n.startswith("__editable__") for n in files.sizes):
        return []
    names = _dotted_names(read_small(files, listing).decode(errors="replace").split())
    return [name for name in names if not _STRAY.fullmatch(name)]


def _dotted_names(words: Sequence[str]) -> list[str]:
    return [word for word in words if all(map(str.isidentifier, word.split(".")))]
