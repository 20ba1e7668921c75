"""What a plan will meet on this machine: its fixes, and all that is worth saying beforehand."""

from dataclasses import dataclass

from jetwheel.build import patching, preflight
from jetwheel.build.patching import FixResult, Status
from jetwheel.build.plan import Plan
from jetwheel.errors import Refused
from jetwheel.target.public import public_release


@dataclass(frozen=True)
class Forecast:
    fixes: list[FixResult]
    notes: list[str]
    warnings: list[str]


def forecast(plan: Plan, lack: Refused | None = None) -> Forecast:
    if plan.mix.source:
        fixes = patching.apply_fixes(plan.mix.source, plan.fixes, plan.situation, dry=True)
    else:
        fixes = patching.predict(plan.fixes, plan.situation)
    obstacles = [
        f"Not buildable here yet: {found.cause} {found.cure}"
        for found in (*filter(None, [lack]), *preflight.obstacles(plan))
    ]
    risks = [
        f"{r.fix.name} does not fit the checkout: {r.detail}."
        for r in fixes
        if r.status is Status.FAILED
    ]
    if " " in str(plan.tree.source) and not plan.recipe.needs_only_nvcc:
        risks.append(
            f"The workspace's path has a space, and {plan.recipe.name} has not been built under "
            "such a path. Set JETWHEEL_HOME to one without."
        )
    return Forecast(
        fixes,
        [*_public_instead(plan), *plan.notes, *obstacles, *preflight.missing_extras(plan)],
        [*plan.warnings, *risks, *preflight.unknown_switches(plan)],
    )


def _public_instead(plan: Plan) -> list[str]:
    target, release = plan.target, plan.mix.release
    if plan.recipe.package != "torch" or not (target.board and target.jetpack):
        return []
    if not (row := public_release(target, plan.python, release)):
        return []
    asked = any(choice.name == "ref" and choice.from_user for choice in plan.choices)
    unless = f"Unless it must be {plan.mix.ref}, " if asked and release != row.version else ""
    return [
        f"The public torch {row.version} fits JetPack {target.jetpack.version}. {unless or 'So '}"
        f"you need not build. On the board run: invoke install --public --ref {row.ref} --python "
        "ENVIRONMENT"
    ]
