"""Runs a project's own build backend in its tree, resuming what an earlier run began."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from jetwheel import process
from jetwheel.build import variables
from jetwheel.build.checkout import require_cloned
from jetwheel.build.explain import OUT_OF_MEMORY, explain_log
from jetwheel.build.patching import Status, apply_fixes
from jetwheel.build.plan import Plan
from jetwheel.build.provision import Provisions
from jetwheel.build.record import build_record
from jetwheel.build.resume import BuildFolder, edits_in
from jetwheel.build.settings import is_on
from jetwheel.build.watch import Watch
from jetwheel.cluster.client import connect
from jetwheel.errors import Failed, Refused
from jetwheel.files import fingerprint, remove


@dataclass(frozen=True)
class Compiled:
    wheel: Path
    record: dict[str, object]


def require_patched_checkout(plan: Plan) -> list[str]:
    """The fixes in effect. Refuses a tree that would fail hours later for lack of one."""
    source = plan.tree.source
    require_cloned(source)
    results = apply_fixes(source, plan.fixes, plan.situation, dry=True)
    if lacking := [r.fix.name for r in results if r.status in (Status.WILL_APPLY, Status.FAILED)]:
        raise Refused(
            f"{source} lacks {', '.join(lacking)}.",
            "Run `invoke patch` with the same flags, or `invoke build`.",
        )
    return [result.fix.name for result in results if result.in_effect]


def compile_wheel(
    plan: Plan,
    provisions: Provisions,
    log: process.Log,
    say: Callable[[str], None],
    on_step: Callable[[int, int], None],
) -> Compiled:
    source, folder = plan.tree.source, BuildFolder(plan.tree.build)
    record = build_record(plan, provisions, require_patched_checkout(plan))
    settings = fingerprint(
        [record, variables.deciding_variables(plan, provisions), provisions.interpreter.path]
    )
    # Tracked files are read before the build, so that an edit made during it is not missed.
    tracked = edits_in(source, tracked=True)

    def inputs() -> str:
        return fingerprint([settings, tracked, edits_in(source, tracked=False)])

    if wheel := folder.wheel_built_from(plan.python, inputs()):
        say("Nothing has changed since the last compile.")
        return Compiled(wheel, record)

    values = plan.switch_values
    wanted = tuple(
        n for n in plan.recipe.guarded_switches if plan.uses_cuda and is_on(values.get(n, ""))
    )
    watch = Watch(folder.path, wanted, lambda: folder.mark_configured(settings), on_step)
    dist = plan.tree.aside / f"dist-{plan.python}"
    command = (
        provisions.python,
        "-m",
        "build",
        "--wheel",
        "--no-isolation",
        "--skip-dependency-check",
        "--outdir",
        dist,
    )
    jobs, on_cluster = plan.jobs, {}
    if plan.cluster:
        connection = connect(plan.cluster, plan.workspace, plan.tree, plan.host.environ, log)
        on_cluster = connection.variables
        jobs += 0 if plan.jobs_are_users else connection.cores
        say(f"  {connection.remark}")
    while True:
        for remark in folder.begin(settings):
            say(remark)
        remove(dist)
        start = log.path.stat().st_size
        env = variables.compile_variables(plan, provisions, jobs) | on_cluster
        outcome = process.run(command, cwd=source, env=env, log=log, on_line=watch)
        if outcome.ok:
            break
        explanation = explain_log(log.path, start=start)
        if explanation.kind != OUT_OF_MEMORY or jobs == 1:
            raise Failed(
                f"The build failed.\n{explanation.summary()}",
                explanation.fix or f"Read {log.path}.",
            )
        jobs = max(jobs // 2, 1)
        say(f"A compiler ran out of memory. Going on with {jobs} job{'s' * (jobs > 1)}.")

    watch.check_cache()
    wheels = list(dist.glob("*.whl"))
    if len(wheels) != 1:
        raise Failed(f"The build made {len(wheels)} wheels, not one.", f"Read {log.path}.")
    folder.finish(settings, plan.python, inputs(), wheels[0])
    return Compiled(wheels[0], record)
