"""Packages that do not need each other are built at the same time, within one budget."""

import os
import signal
import subprocess
from itertools import accumulate

import pytest

from jetwheel.builder import progress
from tests.support import ROOT, write_files
from tests.support.command import INVOKE, finish, start, wait_until
from tests.support.projects import record_of, setuptools_project
from tests.workflow.test_survival import working_in

pytestmark = [pytest.mark.slow, pytest.mark.network]
MEET = """
import pathlib, time
pathlib.Path({here!r}).touch()
for _ in range(1200):
    if pathlib.Path({other!r}).exists():
        break
    time.sleep(0.1)
else:
    raise SystemExit("error: the other build never ran")
"""


def waiting_for(folder, name, other, **options):
    prelude = MEET.format(here=str(folder / f"{name}.began"), other=str(folder / f"{other}.began"))
    return setuptools_project(folder / name, name, prelude=prelude, **options)


def test_small_packages_run_beside_a_long_one_and_a_failure_spares_the_rest(jetwheel, toolkit, home, tmp_path, monkeypatch):  # fmt: skip
    monkeypatch.setenv("CUDA_HOME", str(toolkit.home))
    long = waiting_for(tmp_path, "long", "small")
    small = waiting_for(tmp_path, "small", "long", kernels={})
    broken = setuptools_project(tmp_path / "broken", "broken", kernels={}, files={"native.c": "#error no"})  # fmt: skip
    result = jetwheel("build", "--arch", "11.0", "--jobs", "2", "--json", "--package", long, broken, small)  # fmt: skip
    rows = {row["package"]: row for row in result.expect(1, "#error no").json["wheels"]}
    assert {name: row["ok"] for name, row in rows.items()} == {"long": True, "broken": False, "small": True}  # fmt: skip
    assert record_of(home / rows["small"]["wheel"])["gpu_code"] == "optional"
    assert [plan["project"] for plan in result.json["plans"]] == list(rows)
    own_lines = result.err.partition("Plan for small")[2].partition(rows["small"]["wheel"])[0]
    assert "== Compile" in own_lines and "Plan for" not in own_lines


def test_a_signal_ends_the_builds_of_every_thread(home, tmp_path):
    projects = [waiting_for(tmp_path, name, "nobody", kernels={}) for name in ("one", "two", "three")]  # fmt: skip
    build = start(*INVOKE, "build", "--jobs", "2", "--package", *projects)
    wait_until(lambda: len(list(tmp_path.glob("*.began"))) == 2 or build.poll() is not None)
    build.send_signal(signal.SIGTERM)
    finish(build).expect(128 + signal.SIGTERM, "The same command goes on from here.")
    assert not working_in(home) and len(list(tmp_path.glob("*.began"))) == 2


def test_compilers_of_several_builds_share_the_jobs(tmp_path):
    env = os.environ | {"JETWHEEL_JOB_LOCK": str(tmp_path / "a lock"), "JETWHEEL_JOB_SLOTS": "2"}
    command = ["sh", ROOT / "jetwheel/builder/launch.sh", "sh", "-c", "echo 1 >>use; sleep 0.4; echo -1 >>use"]  # fmt: skip
    running = [subprocess.Popen(command, cwd=tmp_path, env=env) for _ in range(5)]
    assert [program.wait(60) for program in running] == [0] * 5
    assert max(accumulate(map(int, (tmp_path / "use").read_text().split()))) == 2


def test_a_backend_that_says_nothing_still_shows_progress(tmp_path, monkeypatch):
    monkeypatch.setattr(progress, "_SILENT_SECONDS", 0.01)
    write_files(tmp_path, {"temp/a.o": "", "temp/ops/b.o": "", "temp/b.o.d": ""})
    said = []
    with progress.Pace(lambda _done, _total, text: said.append(text)).counting_objects(tmp_path):
        wait_until(lambda: said)
    assert said[0].startswith("2 files compiled, ") and said[0].endswith(" so far")


def test_a_slow_step_keeps_the_count_of_steps(tmp_path, monkeypatch):
    monkeypatch.setattr(progress, "_SILENT_SECONDS", 0.01)
    monkeypatch.setattr(progress, "SECONDS_BETWEEN_LINES", 0)
    said = []
    pace = progress.Pace(lambda _done, _total, text: said.append(text))
    pace.step(1, 8)
    with pace.counting_objects(tmp_path):
        wait_until(lambda: said[1:])
    assert said[1].startswith("1/8 steps, ") and said[1].endswith(" so far")
