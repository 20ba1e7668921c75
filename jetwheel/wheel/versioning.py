"""Chooses a wheel's version and build tag."""

import re
from collections.abc import Sequence

from packaging.version import InvalidVersion, Version

from jetwheel.errors import Refused
from jetwheel.targets.arch import Arch

_RELEASE_TAG = re.compile(r"v[0-9]+\.[0-9]+\.[0-9]+(-?rc[0-9]+)?")
# The local label of an empty wheel that answers for a package which a lock does not hold.
STAND_IN = "standin"


def version_of_tag(ref: str) -> Version | None:
    return Version(ref) if _RELEASE_TAG.fullmatch(ref) else None


def label(cuda: Version | None, archs: Sequence[Arch]) -> str:
    """The local label that says what a wheel is for: cu130.sm87.sm110, or cpu without CUDA."""
    if cuda is None:
        return "cpu"
    return ".".join([f"cu{cuda.major}{cuda.minor}", *(f"sm{arch.short}" for arch in archs)])


def with_label(version: Version, our_label: str) -> Version:
    return Version(f"{version}{'.' if version.local else '+'}{our_label}")


def read_version(text: str) -> tuple[Version, list[str]]:
    """A version as the user typed it, made legal, and what must be said about that."""
    text = text.strip()
    try:
        version = Version(text)
    except InvalidVersion:
        version = _suffix_as_label(text)
    remarks = []
    if str(version) != text:
        remarks.append(f"Version {text} becomes {version}, as pip requires (PEP 440).")
    if version.public != version.base_version:
        remarks.append(f"Version {version} will not satisfy =={version.base_version}.")
    return version, remarks


def _suffix_as_label(text: str) -> Version:
    match = re.fullmatch(
        r"(v?[0-9]+(?:\.[0-9]+)+(?:(?:a|b|rc)[0-9]+)?)[-_.+]?([a-z0-9]+(?:[-_.+][a-z0-9]+)*)",
        text,
        re.IGNORECASE | re.ASCII,
    )
    if not match:
        raise Refused(f"{text!r} is not a version.", "Write it as 2.6.0 or 2.6.0+jetson.1.")
    return Version(f"{match[1]}+{match[2].replace('+', '.')}")


def read_build_tag(text: str) -> str:
    if not re.fullmatch(r"[0-9]{1,18}([A-Za-z_.][A-Za-z0-9_.]*)?", text):
        raise Refused(
            f"{text!r} is not a build tag.", "Start it with a digit and use no dash: 1, or 2jetson."
        )
    return text
