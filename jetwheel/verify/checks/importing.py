"""Models a package's import on a platform, and tells fatal problems from optional ones."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from jetwheel.verify.checks import cures, suppliers
from jetwheel.verify.checks.needs import Needs
from jetwheel.verify.checks.suppliers import Dependencies
from jetwheel.verify.findings import Finding
from jetwheel.verify.loading.search import Loaded, Process
from jetwheel.verify.loading.trace import Trace, suffixes_of
from jetwheel.verify.platform import Platform
from jetwheel.wheel.contents import Contents
from jetwheel.wheel.library import Library
from jetwheel.words import some

# Any place will do, so long as `$ORIGIN/../../..` leads where it would in an environment.
_SITE = "/environment/lib/python3/site-packages"
_MOST_NAMES = 100
# A finding whose message has `{}` for names, one such name, and the library that it concerns.
Problem = tuple[Finding, str, Library]


@dataclass(frozen=True)
class Import:
    """One package's import on one platform, which is what the checks look at."""

    contents: Contents
    platform: Platform
    python: str
    dependencies: Dependencies
    needs: Needs
    trace: Trace
    # Whether a fault fails it even in a library that only one feature uses.
    needs_every_library: bool = False

    @property
    def libraries(self) -> list[Library]:
        """The libraries that would be loaded."""
        return [loaded.library for loaded in self.trace.used]

    @property
    def other_wheel(self) -> str:
        return cures.other_wheel(self.contents.project, self.platform)

    def is_optional(self, library: Library) -> bool:
        return not self.needs_every_library and not self.trace.is_essential(library)


def model_import(
    contents: Contents, libraries: Sequence[Library], platform: Platform, python: str = "3.12"
) -> Import:
    dependencies = suppliers.dependencies_on(platform, contents, python.rstrip("t"))
    needs = Needs(contents, dependencies, platform)

    def cost(soname: str) -> int:
        gap = needs.gap(soname)
        return {"info": 0, "warning": 1, "error": 1000}[gap.level] if gap else 0

    def badness(loaded: Loaded) -> int:
        return sum(map(cost, loaded.outside))

    origin = contents.origin
    site = _SITE
    if origin and origin.path.is_dir():
        folder = origin.path.parent.absolute()
        site = str(platform.host.original(folder) if platform.host else folder)
    # A folder of libraries is no package: its user links it, or puts it on LD_LIBRARY_PATH.
    library_path = () if contents.dist_info else (f"{site}/lib",)
    # For another machine's wheel, that one fault says it all.
    machines = sorted({library.machine for library in libraries if library.machine})
    machine = platform.machine if platform.machine in machines or not machines else machines[0]
    process = Process(libraries, machine, site, lambda name: not cost(name), library_path)
    trace = Trace(process, suffixes_of(python, machine), badness, origin, contents.project)
    return Import(contents, platform, python, dependencies, needs, trace)


def graded(problems: Iterable[Problem], imported: Import) -> Iterator[Finding]:
    """One finding for each kind of problem. An error that costs only one feature is a warning."""
    groups: dict[tuple[Finding, bool], list[tuple[str, Library]]] = defaultdict(list)
    for finding, name, library in problems:
        is_optional = finding.level == "error" and imported.is_optional(library)
        groups[finding, is_optional].append((name, library))
    for (finding, is_optional), found in groups.items():
        names = {name for name, _ in found}
        if is_optional:
            names -= {name for name, _ in groups.get((finding, False), ())}
        message = finding.message.replace("{}", some(sorted(names), 8), 1)
        named = replace(finding, message=message, names=tuple(sorted(names)[:_MOST_NAMES]))
        if names and is_optional:
            parts = some(_part(library) for _, library in found)
            message += f" Only the optional {parts} fails."
            yield replace(named, level="warning", message=message)
        elif names:
            yield named


def _part(library: Library) -> str:
    path, _, suffix = library.path.partition(".")
    return path.replace("/", ".") if suffix.startswith(("cpython", "abi3")) else library.name
