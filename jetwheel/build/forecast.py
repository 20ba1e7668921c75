"""What a plan will meet on this machine: its fixes, and all that is worth saying beforehand."""

from dataclasses import dataclass

from jetwheel.build import patching, preflight
from jetwheel.build.patching import FixResult, Status
from jetwheel.build.plan import Plan


@dataclass(frozen=True)
class Forecast:
    fixes: list[FixResult]
    notes: list[str]
    warnings: list[str]


def forecast(plan: Plan) -> Forecast:
    if plan.mix.source:
        fixes = patching.apply_fixes(plan.mix.source, plan.fixes, plan.situation, dry=True)
    else:
        fixes = patching.predict(plan.fixes, plan.situation)
    obstacles = [
        f"Not buildable here yet: {found.cause} {found.cure}" for found in preflight.obstacles(plan)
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
        [*plan.notes, *obstacles, *preflight.missing_extras(plan)],
        [*plan.warnings, *risks, *preflight.unknown_switches(plan)],
    )
