"""What a package's Python code says about its native files. It is read on demand, and never run."""

import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache

from jetwheel.errors import Damaged
from jetwheel.wheel.archive import Files
from jetwheel.wheel.contents import Origin

_LARGEST_FILE, _MOST_BYTES = 4 << 20, 256 << 20
_NOT_THE_PACKAGE = {"test", "tests", "testing", "docs", "examples", "benchmarks", "scripts"}
# Statements at the left margin run whenever the module is imported. Parsing all of torch for them
# would take seconds.
_IMPORT = r"(?:from +(\.*)([\w.]*) +import *(\([^)]*|(?:.*\\\r?\n)*[^\n#;]*)|import +([^\n#;]+))"
_STATEMENT = re.compile(
    rf"""^{_IMPORT}|^try: *\r?\n((?:[ \t#].*\n|\r?\n)*)((?:except\b.*\n(?:[ \t#].*\n|\r?\n)*)+)"""
    r"""|^\w.*["'/]([\w.+-]+\.so(?:\.[0-9]+)*)["']|\"\"\"(?s:.*?)\"\"\"""",
    re.MULTILINE,
)
_TRIED = re.compile(rf"^(?:    |\t|  ){_IMPORT}", re.MULTILINE)


def installed_path(member: str) -> str:
    """Where the installer puts a member, from site-packages."""
    match = re.match(r"[^/]+\.data/(purelib|platlib|data|scripts)/", member)
    if not match:
        return member
    folder = {"data": "../../../", "scripts": "../../../bin/"}.get(match[1], "")
    return folder + member[match.end() :]


@dataclass
class Reach:
    """What importing the package loads for certain."""

    # Extension modules by dotted name, in the order of their import.
    modules: list[str] = field(default_factory=list)
    # Files such as "libx.so" that a statement names, as for ctypes.
    files: set[str] = field(default_factory=set)
    # Modules whose failure it catches, to go on without them.
    tried: set[str] = field(default_factory=set)


@dataclass
class Mentions:
    anywhere: set[str] = field(default_factory=set)
    # Within a function, a `try` or an `if`.
    guarded: set[str] = field(default_factory=set)
    # Followed by a placeholder, as in f"libcore{version}".
    completed: set[str] = field(default_factory=set)


class _Sources:
    def __init__(self, files: Files) -> None:
        self._files, self._budget = files, _MOST_BYTES
        self.members = {
            installed_path(name)[:-3].replace("/", "."): name
            for name in files.sizes
            if name.endswith(".py")
        }

    def read(self, module: str) -> bytes:
        size = self._files.sizes[self.members[module]]
        if size > min(_LARGEST_FILE, self._budget):
            return b""
        self._budget -= size
        return b"".join(self._files.chunks(self.members[module]))


@lru_cache(maxsize=2)  # one wheel is judged for one board after the other
def find_reach(
    origin: Origin | None, project: str, extensions: frozenset[str], closed: frozenset[str]
) -> Reach:
    """`closed` are the extensions without an entry point, which may be libraries for ctypes."""
    reach = Reach()
    if not origin:
        return reach
    # The integrity check speaks of what cannot be read.
    with suppress(Damaged, OSError), origin.open() as files:
        sources = _Sources(files)
        outermost = _top_level([*sources.members, *extensions], project)
        starts = [name for name in outermost if name not in closed] or outermost
        _follow(sources, starts, extensions, reach)
    return reach


def _top_level(modules: Collection[str], project: str) -> list[str]:
    """The outermost packages, which may lie within a namespace, and the modules beside them."""
    packages = {name.removesuffix(".__init__") for name in modules if name.endswith(".__init__")}
    found = [name for name in modules if "." not in name and not name.startswith("lib")]
    found += [name for name in packages if packages.isdisjoint(_parents(name))]
    found = sorted(name for name in found if name.partition(".")[0] not in _NOT_THE_PACKAGE)
    return [name for name in found if name.lower() == project.replace("-", "_")] or found


def _parents(module: str) -> list[str]:
    return [module[: dot.start()] for dot in re.finditer(r"\.", module)]


def _follow(
    sources: _Sources, starts: list[str], extensions: Collection[str], reach: Reach
) -> None:
    """Follow imports depth first, as Python does, until every extension module is found."""
    stack, seen = [iter(starts)], set()
    while stack and len(reach.modules) < max(len(extensions), 1):
        if (name := next(stack[-1], None)) is None:
            stack.pop()
        elif name not in seen:
            seen.add(name)
            package = f"{name}.__init__"
            if package in extensions or (name in extensions and package not in sources.members):
                reach.modules.append(package if package in extensions else name)
            elif own := next((one for one in (package, name) if one in sources.members), None):
                text = sources.read(own).decode("utf-8-sig", errors="replace")
                stack.append(_imports(text, own, reach))


def _imports(text: str, module: str, reach: Reach) -> Iterator[str]:
    for statement in _STATEMENT.finditer(text + "\n"):
        tried, handlers, file = statement.groups()[4:]
        if file:
            reach.files.add(file)
        elif tried is None:
            yield from _imported_by(statement, module)
        else:
            names = [name for one in _TRIED.finditer(tried) for name in _imported_by(one, module)]
            if re.search(r"(?m)^(    |\t|  )raise\b", handlers):  # it only rewords the failure
                yield from names
            elif "raise" not in handlers:
                reach.tried.update(names)


def _imported_by(statement: re.Match[str], module: str) -> Iterator[str]:
    dots, base, names, plain = statement.groups()[:4]
    listed = re.sub(r"#.*|\bas +\w+", "", names or plain or "")
    words = re.findall(r"[\w.]+", listed)
    if names is not None:
        anchor = module.split(".")[: -len(dots)] if dots else []
        base = ".".join(filter(None, [*anchor, base]))
        words = [base, *(f"{base}.{word}" for word in words)]
    for word in words:
        yield from (*_parents(word), word)


@lru_cache(maxsize=2)
def find_mentions(origin: Origin | None, words: frozenset[str]) -> Mentions:
    mentions = Mentions()
    if not origin or not words:
        return mentions
    import re2  # type: ignore[import-untyped]  # one pass for any number of words

    options = re2.Options()
    options.max_mem, options.longest_match, options.log_errors = 64 << 20, True, False
    try:
        pattern = re2.compile(
            rb"\b(?:%b)\b" % b"|".join(re2.escape(w.encode()) for w in words), options
        )
        with origin.open() as files:
            sources = _Sources(files)
            for text in map(sources.read, sources.members):
                for match in pattern.finditer(text):
                    _note(text, match.start(), match.end(), mentions)
    except (Damaged, OSError, re2.error):
        pass  # with no mention, no problem is excused
    return mentions


def _note(text: bytes, start: int, end: int, mentions: Mentions) -> None:
    word = text[start:end].decode()
    line = text[max(text.rfind(b"\n", max(start - 500, 0), start) + 1, start - 500) : start]
    if line.lstrip().startswith(b"#"):
        return
    mentions.anywhere.add(word)
    if line.startswith((b" ", b"\t")):
        mentions.guarded.add(word)
    if re.match(rb"""\{|%[ds]|["'] *\+""", text[end : end + 8]):
        mentions.completed.add(word)
