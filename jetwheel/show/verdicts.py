"""`verify`'s report."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from jetwheel.show import console
from jetwheel.verify.findings import Verdict, errors_among
from jetwheel.wheel.metadata import BUILD_RECORD_FORMAT

_ORDER = ("error", "warning", "info")


def verdicts(found: Sequence[Verdict], *, json: bool = False) -> None:
    if json:
        wheels = [{"file": verdict.file, "ok": verdict.ok, **asdict(verdict)} for verdict in found]
        console.as_json({"ok": all(verdict.ok for verdict in found), "wheels": wheels})
        return
    for verdict in found:
        errors = len(errors_among(verdict.findings))
        console.say(
            f"{verdict.file}: " + (f"FAILS, {errors} error{'s' * (errors > 1)}" if errors else "ok")
        )
        rows: list[tuple[str, str, str]] = []
        for finding in sorted(verdict.findings, key=lambda finding: _ORDER.index(finding.level)):
            rows.append((finding.level, finding.check, finding.message))
            rows += [("", "", f"fix: {finding.fix}")] if finding.fix else []
        rows += [("built", name, text) for name, text in _record_rows(verdict.build_record or {})]
        if rows:
            console.table(rows)


def _record_rows(record: dict[str, Any]) -> list[tuple[str, str]]:
    def pairs(name: str) -> dict[str, Any]:
        return record[name] if isinstance(record.get(name), dict) else {}

    if not record:
        return []
    if record.get("format") != BUILD_RECORD_FORMAT:
        return [
            (
                "record",
                f"Its format, {record.get('format')}, is not known to this jetwheel; --json shows "
                "it.",
            )
        ]
    toolchain = (
        f"{name} {value}" for name, value in pairs("toolchain").items() if isinstance(value, str)
    )
    return [
        ("from", f"{record.get('ref')} at {record.get('commit')}, for {record.get('target')}"),
        *([("on", str(record["torch"]))] if "torch" in record else []),
        ("toolchain", ", ".join(toolchain)),
        ("fixes", ", ".join(pairs("fixes")) or "none"),
        ("settings", " ".join(f"{name}={value}" for name, value in pairs("settings").items())),
    ]
