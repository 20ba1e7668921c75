"""Plays through the import of a package, and tells what it must load from what it may."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from jetwheel.verify.loading import python_code
from jetwheel.verify.loading.python_code import installed_path
from jetwheel.verify.loading.search import Loaded, Process, closure
from jetwheel.wheel.contents import Origin
from jetwheel.wheel.library import Library

_MODULE = re.compile(r"((?:\w+/)*\w+)(\.(?:cpython-|pypy|graalpy|abi3)[\w-]*)?\.so")
# By custom, the files that are a package's native core.
_CORE = re.compile(r"[^/]+/((_C|_core|_ext)(_stable\w*)?\.|lib/libtorch(?!_nvshmem)\w*\.so$)")
# What CMake installs beside a package, for C programs.
_INSTALL_TREE = ("lib/", "lib64/")
_GLOBAL = "RTLD_GLOBAL"


@dataclass(frozen=True)
class Module:
    name: str
    suffix: str
    library: Library

    @property
    def has_entry_point(self) -> bool:
        own = self.name.removesuffix(".__init__").rpartition(".")[2]
        defined = self.library.defined
        entries = (f"{start}_{own}".encode() for start in ("PyInit", "PyModExport"))
        return not defined or not own.isascii() or any(entry in defined for entry in entries)

    @property
    def is_evident(self) -> bool:
        """A plain .so is a module only by its entry point, or else every libx.so would be one."""
        return self.suffix != ".so" or bool(self.library.defined and self.has_entry_point)


def module_of(library: Library) -> Module | None:
    """The extension module that this file would be, if its name allows one."""
    match = _MODULE.fullmatch(installed_path(library.path))
    return Module(match[1].replace("/", "."), f"{match[2] or ''}.so", library) if match else None


def suffixes_of(python: str, machine: str) -> tuple[str, ...]:
    """The module suffixes that a Python tries, in order. 3.13t is a free-threaded build."""
    own = f".cpython-{python.replace('.', '')}-{machine}-linux-gnu.so"
    return (own, ".so") if python.endswith("t") else (own, ".abi3.so", ".so")


def choose_modules(
    modules: Sequence[Module], suffixes: tuple[str, ...]
) -> tuple[dict[str, Module], list[Module]]:
    """The file that Python takes for each name, and the files that it never looks at."""
    chosen: dict[str, Module] = {}
    for suffix in suffixes:
        for module in modules:
            if module.suffix == suffix:
                chosen.setdefault(module.name, module)
    return chosen, [module for module in modules if chosen.get(module.name) is not module]


def stem_of(name: str) -> str:
    """What code would call a file: libx for libx.so.1 or libx-1a2b3c4d.so.1."""
    return re.sub(r"-[0-9a-f]{8}$", "", name.partition(".")[0])


def _series_of(library: Library) -> str:
    return stem_of(library.name).rstrip("0123456789")


class Trace:
    """Certain imports go first and in their order, then all else that could be opened.

    `badness` ranks libraries of which the package needs only one that works.
    """

    def __init__(
        self,
        process: Process,
        suffixes: tuple[str, ...],
        badness: Callable[[Loaded], int],
        origin: Origin | None,
        project: str,
    ) -> None:
        self._process, self._origin, self._badness = process, origin, badness
        named = list(filter(None, map(module_of, process.libraries)))
        self.modules, self.passed_over = choose_modules(
            [m for m in named if m.is_evident], suffixes
        )
        # Files that Python would take for modules, and fail on, if the code imported them.
        others = {m.name: m for m in named if "/" in m.library.path and m.library.name[:3] != "lib"}
        names = frozenset({*self.modules, *others, *(module.name for module in self.passed_over)})
        closed = frozenset(module.name for module in named if not module.has_entry_point)
        source = origin if process.libraries else None
        self.reach = python_code.find_reach(source, project, names, closed)
        for module in filter(None, map(others.get, self.reach.modules)):
            if not module.is_evident:
                self.modules.setdefault(module.name, module)
        self.imported = [self.modules[name] for name in self.reach.modules if name in self.modules]
        self._module_paths = {module.library.path for module in self.modules.values()}

        unused = {module.library.path for module in self.passed_over}
        self._libraries = [library for library in process.libraries if library.path not in unused]
        self._openings = [process.load(one.library, stays=True) for one in self.imported]
        needed = {name for library in self._libraries for name in library.needed}

        def rank(library: Library) -> tuple[bool, ...]:
            is_needed = not needed.isdisjoint((library.name, library.soname))
            is_core = bool(_CORE.match(library.path))
            return library.is_program, not self.is_module(library), is_needed, not is_core

        for library in sorted(self._libraries, key=rank):
            if library.path not in process.loaded or self.is_module(library):
                self._openings.append(process.load(library, stays=False))

    def is_module(self, library: Library) -> bool:
        return library.path in self._module_paths

    @cached_property
    def openings(self) -> list[tuple[Loaded, list[Loaded]]]:
        """Each dlopen: what was opened, and the libraries that it added to the process."""
        dropped = self._unused_alternatives()
        return [(root, new) for root, new in self._openings if root not in dropped]

    @cached_property
    def used(self) -> list[Loaded]:
        return list(closure(list(dict.fromkeys(root for root, _ in self.openings))))

    @cached_property
    def mentions(self) -> python_code.Mentions:
        words = {word for one in self._libraries for word in (stem_of(one.name), _series_of(one))}
        return python_code.find_mentions(self._origin, frozenset({*filter(None, words), _GLOBAL}))

    @property
    def loads_globally(self) -> bool:
        return _GLOBAL in self.mentions.anywhere

    def _is_named(self, library: Library) -> bool:
        is_in_series = _series_of(library) in self.mentions.completed
        return is_in_series or stem_of(library.name) in self.mentions.anywhere

    @cached_property
    def _perhaps_early(self) -> set[Loaded]:
        """What the code may load at any time: by name, or by an import that is not certain."""
        certain = {module.library.path for module in self.imported}
        named = [
            root
            for root, _ in self.openings
            if root.library.path not in certain and self._is_named(root.library)
        ]
        return {
            need
            for loaded in closure(named)
            for name, need in loaded.needs.items()
            if name not in loaded.unreachable
        }

    def may_be_loaded_first(self, loaded: Loaded) -> bool:
        is_plain = not self.is_module(loaded.library)
        return (is_plain and self._is_named(loaded.library)) or loaded in self._perhaps_early

    def _unused_alternatives(self) -> set[Loaded]:
        """Of libcore4.so, libcore5.so ..., which the code tries in turn: all but the best."""
        groups: dict[str, set[Loaded]] = defaultdict(set)
        for root, _ in self._openings:
            if _series_of(root.library) != stem_of(root.library.name):
                groups[_series_of(root.library)].add(root)

        def rank(root: Loaded) -> tuple[int, str]:
            return sum(map(self._badness, closure([root]))), root.library.path

        return {
            root
            for series, group in groups.items()
            if len(group) > 1 and series in self.mentions.completed
            for root in sorted(group, key=rank)[1:]
        }

    def is_main(self, module: Module) -> bool:
        return module.name in self.reach.modules or bool(_CORE.match(module.library.path))

    def is_essential(self, library: Library) -> bool:
        """Whether the package is of no use without it. Any other library costs one feature."""
        return library.path in self._essential

    @cached_property
    def _essential(self) -> set[str]:
        opened = list(dict.fromkeys(root for root, _ in self.openings))
        roots = [root for root in opened if not root.library.is_program] or opened
        loaded = self._process.loaded
        main = [loaded[module.library.path] for module in self.imported]
        main += [one for one in self.used if one.library.name in self.reach.files]
        main += [one for one in self.used if _CORE.match(one.library.path)]
        needed = set(closure(main or self._likely_main(roots)))
        if not any(one.library.fatbins for one in needed):
            needed |= set(closure(_with_most_kernels(roots)))
        return {one.library.path for one in needed}

    def _likely_main(self, roots: list[Loaded]) -> list[Loaded]:
        """Guess the main libraries of a package that loads none until it is used."""
        modules = [root for root in roots if self.is_module(root.library)]
        native = [root for root in roots if root.library.machine == self._process.machine]
        native = [one for one in native if not one.library.path.startswith(_INSTALL_TREE)] or native
        tried = {one.library.path for one in self.modules.values() if one.name in self.reach.tried}
        roots = [root for root in modules or native or roots if root.library.path not in tried]
        plain = [root for root in roots if stem_of(root.library.name) not in self.mentions.guarded]
        return plain or sorted(roots, key=lambda root: root.library.size)[-1:]


def _with_most_kernels(roots: Iterable[Loaded]) -> list[Loaded]:
    """Find the library with the most GPU code, which is essential even if it is opened late."""

    def kernels(loaded: Loaded) -> int:
        return sum(one.library.fatbins.total() for one in (loaded, *loaded.needs.values()))

    best = max(roots, key=kernels, default=None)
    return [best] if best and kernels(best) else []
