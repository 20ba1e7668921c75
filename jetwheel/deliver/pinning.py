"""Keeps an environment's torch from being replaced, with changes inside that environment only.

pip reads a constraints file through the environment's own pip.conf. uv has no such file, so it gets
UV_CONSTRAINT from the activation script.
"""

import re
import shlex
from collections.abc import Iterable, Sequence
from pathlib import Path

from jetwheel.files import read_text, write_whole

_BEGIN, _END = "# jetwheel: begin", "# jetwheel: end"
_BLOCK = re.compile(rf"(?ms)^{_BEGIN}\n.*?^{_END}\n")


def constraints_file(prefix: Path) -> Path:
    return prefix / "jetwheel-constraints.txt"


def _activation_script(prefix: Path) -> Path | None:
    if (prefix / "conda-meta").is_dir():
        return prefix / "etc/conda/activate.d/jetwheel.sh"
    return script if (script := prefix / "bin/activate").is_file() else None


def _block(*lines: str) -> str:
    return "".join(f"{line}\n" for line in (_BEGIN, *lines, _END))


def _without_block(path: Path) -> str:
    text = _BLOCK.sub("", read_text(path))
    return text if text.endswith("\n") or not text else text + "\n"


def pin(prefix: Path, pins: Sequence[str], inherited: Iterable[str]) -> list[Path]:
    """Returns the files changed. `inherited` are pip's constraints so far, which still hold."""
    constraints, config = constraints_file(prefix), prefix / "pip.conf"
    # A URL, because both tools split the setting at spaces.
    url = constraints.as_uri()
    write_whole(constraints, "".join(f"{line}\n" for line in pins).encode())
    write_whole(config, _with_constraint(_without_block(config), url, inherited).encode())
    changed = [constraints, config]
    if script := _activation_script(prefix):
        write_whole(script, (_without_block(script) + _uv_block(url)).encode())
        changed.append(script)
    return changed


def _with_constraint(config: str, url: str, inherited: Iterable[str]) -> str:
    section = re.search(r"(?ms)^\[install\][^\n]*\n(.*?)(?=^\[|\Z)", config)
    if section and (own := re.search(r"(?m)^constraint\s*[=:].*\n", section[1])):
        at, lines = section.start(1) + own.end(), [f"    {url}"]
    else:
        # A value here hides those of the user's and the system's files, so it repeats them.
        lines = [f"constraint = {' '.join(dict.fromkeys([*inherited, url]))}"]
        at, lines = (section.end(1), lines) if section else (len(config), ["[install]", *lines])
    return config[:at] + _block(*lines) + config[at:]


def _uv_block(url: str) -> str:
    # Left set after `deactivate`, it would constrain every other environment too.
    return _block(
        "_jetwheel_before=${UV_CONSTRAINT-}",
        f'export UV_CONSTRAINT="${{UV_CONSTRAINT:+$UV_CONSTRAINT }}"{shlex.quote(url)}',
        "if _jetwheel_deactivate=$(typeset -f deactivate 2>/dev/null); then",
        '    eval "${_jetwheel_deactivate%\\}*}"\'',
        "    UV_CONSTRAINT=${_jetwheel_before-}",
        '    [ -n "$UV_CONSTRAINT" ] || unset UV_CONSTRAINT',
        "    }'",
        "fi",
    )


def unpin(prefix: Path) -> list[Path]:
    """Takes out all that `pin` put in. Returns the files changed."""
    changed = []
    for path in filter(None, (prefix / "pip.conf", _activation_script(prefix))):
        if _BLOCK.search(read_text(path)):
            if rest := _without_block(path):
                write_whole(path, rest.encode())
            else:
                path.unlink()
            changed.append(path)
    if (constraints := constraints_file(prefix)).exists():
        constraints.unlink()
        changed.append(constraints)
    return changed
