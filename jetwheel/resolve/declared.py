"""Reads the name, version, Pythons and needs that a source tree declares, and runs none of it."""

import ast
import configparser
import email
import re
import warnings
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from packaging.markers import Marker
from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from jetwheel.files import read_text, read_toml
from jetwheel.resolve import NAME


@dataclass(frozen=True)
class Declared:
    """Whatever a setup.py works out as it runs is unknown here."""

    name: str | None
    version: Version | None
    pythons: SpecifierSet
    requires: tuple[Requirement, ...]
    extras: tuple[str, ...]

    def as_headers(self) -> dict[str, list[str]]:
        """Give it by the field names of a METADATA file."""
        single = {"Name": self.name, "Version": self.version, "Requires-Python": self.pythons}
        return {
            **{field: [str(value)] for field, value in single.items() if value},
            "Provides-Extra": list(self.extras),
            "Requires-Dist": list(map(str, self.requires)),
        }


def read_declared(folder: Path) -> Declared:
    pyproject = folder / "pyproject.toml"
    tables = read_toml(pyproject) if pyproject.is_file() else {}
    config = configparser.RawConfigParser()
    with suppress(configparser.Error):
        config.read_string(read_text(folder / "setup.cfg"))
    project, info = table_in(tables, "project"), read_text(folder / "PKG-INFO")
    headers = email.message_from_string(info)
    listed = next((read_text(p) for p in folder.glob("*.egg-info/requires.txt") if info), "")
    # By setup()'s argument names. Later sources override earlier ones.
    sources = [
        table_in(table_in(tables, "tool"), "poetry"),
        *(dict(config[name]) for name in ("metadata", "options") if name in config),
        _setup_arguments(parse_script(folder / "setup.py")),
        {
            "name": project.get("name") or headers["Name"],
            "version": project.get("version") or headers["Version"],
            "python_requires": project.get("requires-python") or headers["Requires-Python"],
            "extras_require": project.get("optional-dependencies"),
            "install_requires": project.get("dependencies")
            or headers.get_all("Requires-Dist")
            or re.split(r"(?m)^\[", listed)[0].strip(),
        },
    ]
    found = {key: value for source in sources for key, value in source.items() if value}
    name = str(found.get("name", ""))
    extras = table_in(found, "extras_require")
    extras = {key: extras[key] for key in extras if re.fullmatch(NAME, str(key))}
    optional = [_in_extra(one, key) for key in extras for one in valid_requirements(extras[key])]
    return Declared(
        canonicalize_name(name) if re.fullmatch(NAME, name) else None,
        _version(found.get("version")),
        _versions(found.get("python_requires")),
        (*valid_requirements(found.get("install_requires")), *optional),
        tuple(dict.fromkeys(map(str, (*headers.get_all("Provides-Extra", []), *extras)))),
    )


def _in_extra(requirement: Requirement, extra: str) -> Requirement:
    own = f"({requirement.marker}) and " if requirement.marker else ""
    requirement.marker = Marker(f"{own}extra == '{extra}'")
    return requirement


def table_in(data: Mapping[str, Any], key: str) -> dict[str, Any]:
    return data[key] if isinstance(data.get(key), dict) else {}


def parse_script(path: Path) -> ast.AST:
    """A script that is absent, or that this Python cannot parse, counts as empty."""
    with suppress(SyntaxError, ValueError, RecursionError), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return ast.parse(read_text(path))
    return ast.parse("")


def valid_requirements(lines: object) -> tuple[Requirement, ...]:
    found = []
    lines = lines.splitlines() if isinstance(lines, str) else lines
    for line in lines if isinstance(lines, Iterable) else ():
        with suppress(InvalidRequirement):
            found.append(Requirement(str(line)))
    return tuple(found)


def _setup_arguments(tree: ast.AST) -> dict[str, Any]:
    """The arguments of setup() that are literals, or names of literals."""
    constants = {
        target.id: node.value
        for node in ast.iter_child_nodes(tree)
        if isinstance(node, ast.Assign)
        for target in node.targets
        if isinstance(target, ast.Name)
    }
    arguments = {}
    for call in ast.walk(tree):
        if isinstance(call, ast.Call) and re.search(r"\bsetup$", ast.unparse(call.func)):
            for keyword in call.keywords:
                value = keyword.value
                value = constants.get(value.id, value) if isinstance(value, ast.Name) else value
                with suppress(ValueError, TypeError):
                    arguments[keyword.arg or ""] = ast.literal_eval(value)
    return arguments


def _version(text: object) -> Version | None:
    with suppress(InvalidVersion):
        return Version(str(text))
    return None


def _versions(text: object) -> SpecifierSet:
    with suppress(InvalidSpecifier):
        return SpecifierSet(str(text or ""))
    return SpecifierSet()
