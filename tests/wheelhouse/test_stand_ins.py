"""A lock with a replaced or left-out package, in the hands of the real pip."""

import json
import platform
import re
import subprocess
import sys
from pathlib import Path

import pytest

from jetwheel.resolve import uv
from tests.wheelhouse.houses import BUILD, locked_wheels
from tests.wheelhouse.index import native

HERE = f"cp310-abi3-manylinux_2_17_{platform.machine()}"


@pytest.fixture
def pip(tmp_path, index):
    """Runs pip on a new environment."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "env"], check=True)

    def run(*arguments):
        command = [sys.executable, "-m", "pip", "--python", tmp_path / "env/bin/python", *arguments]
        return subprocess.run(command, capture_output=True, text=True, check=False).returncode

    return run


@pytest.mark.slow
def test_the_gpu_twin_stays_in_pips_hands(jetwheel, index, pip, tmp_path):
    def engine(name, version, *codes):
        files = native("onnxruntime", *codes, machine=platform.machine())
        index.wheel(name, version, ["base"], files | {"onnxruntime/kind": name}, HERE)

    def installed():
        return next(tmp_path.glob("env/lib/*/site-packages/onnxruntime/kind")).read_text()

    index.wheel("base")
    engine("onnxruntime", "1.30.0")
    engine("onnxruntime-gpu", "1.29.0", "sm_110")
    index.wheel("app", requires=["onnxruntime>=1.14,<2"])
    index.wheel("later", requires=["onnxruntime"])
    Path("in.txt").write_text("app\n")
    jetwheel(*BUILD).expect(0)
    jetwheel("verify", "out", "--arch", "11.0").expect(0)
    for_uv = jetwheel("export", "--format", "uv", "--wheelhouse", "out")
    for_uv.expect(0, "onnxruntime==1.29.0+standin", 'Add "jetwheel-keeps-onnxruntime-gpu ;')
    online = ("--index-url", index.url)
    assert pip("install", *online, "onnxruntime") == 0

    assert (pip("install", "-r", "out/requirements.txt"), installed()) == (0, "onnxruntime-gpu")
    assert (pip("install", *online, "--upgrade", "later"), installed()) == (0, "onnxruntime-gpu")
    assert pip("check") == 0
    assert (pip("uninstall", "-y", "onnxruntime"), installed()) == (0, "onnxruntime-gpu")
    assert (pip("install", "-r", "out/requirements.txt"), pip("check")) == (0, 0)
    assert (pip("uninstall", "-y", "onnxruntime-gpu"), pip("check")) == (0, 1)


@pytest.mark.slow
def test_the_gpu_twin_stays_in_a_uv_project(jetwheel, index, tmp_path):
    index.wheel("onnxruntime", "1.30.0", files=native("onnxruntime", machine=platform.machine()) | {"onnxruntime/kind": "cpu"}, tag=HERE)  # fmt: skip
    index.wheel("onnxruntime-gpu", "1.29.0", files=native("onnxruntime", "sm_110", machine=platform.machine()) | {"onnxruntime/kind": "gpu"}, tag=HERE)  # fmt: skip
    index.wheel("app", requires=["onnxruntime>=1.14"])
    Path("in.txt").write_text("app\n")
    jetwheel(*BUILD).expect(0)
    exported = jetwheel("export", "--format", "uv", "--wheelhouse", "out").expect(0).out
    needs = json.dumps(["app", *re.findall(r'# Add "(.*)" to the', exported)])
    project = f"[project]\nname = 'it'\nversion = '1'\nrequires-python = '>=3.10'\ndependencies = {needs}\n"
    Path("pyproject.toml").write_text(project + exported)
    subprocess.run([uv.program(), "sync", "--python", sys.executable, "--default-index", index.url], check=True)  # fmt: skip
    [site] = Path(".venv").glob("lib/*/site-packages")
    assert (site / "onnxruntime/kind").read_text() == "gpu"
    assert [one.name for one in site.glob("onnxruntime-*")] == ["onnxruntime-1.29.0+standin.dist-info"]  # fmt: skip


@pytest.mark.slow
def test_a_lock_installs_without_what_was_left_out(jetwheel, index, pip):
    index.wheel("app", requires=["stubborn>2,<3", "old<2"])
    index.wheel("old", "1.0")
    index.wheel("old", "2.0")
    Path("in.txt").write_text("app\n")
    without = (*BUILD, "--overrides", "stubborn.use=nothing")
    jetwheel(*without).expect(0, "  pip install -r")
    assert (pip("install", "-r", "out/requirements.txt"), pip("check")) == (0, 0)
    jetwheel(*without, "--overrides", "old.use=old>=2").expect(0, "pip install --no-deps -r")
    assert pip("install", "--no-deps", "-r", "out/requirements.txt") == 0


@pytest.mark.slow
def test_a_stand_in_is_neither_judged_nor_run_as_the_real_package(jetwheel, index):
    absent = ("flash-attn", "onnxruntime", "torch")
    index.wheel("app", requires=absent)
    Path("in.txt").write_text("app\n")
    jetwheel(*BUILD, *(f"--overrides={name}.use=nothing" for name in absent)).expect(0)
    assert sum("+standin" in pin for pin in locked_wheels()) == len(absent)
    jetwheel("verify", "out", "--arch", "11.0", "--run", "--strict").expect(0)


def test_the_steps_and_the_image_see_what_the_board_supplies(jetwheel, index):
    index.wheel("app")
    Path("in.txt").write_text("app\ntensorrt\n")
    build = ("build", "--requirements", "in.txt", "--target", "thor-jp7.0", "--wheelhouse", "out")
    jetwheel(*build).expect(0, "apt-get install python3-libnvinfer", "--system-site-packages")
    assert list(locked_wheels()) == ["app==1.0"]
    assert json.loads(Path("out/wheelhouse.json").read_text())["from_system"] == [
        {"name": "tensorrt", "modules": ["tensorrt"], "apt": ["python3-libnvinfer"]}
    ]
    image = jetwheel("export", "--format", "dockerfile", "--wheelhouse", "out")
    image.expect(0, "venv --system-site-packages", "python3-libnvinfer=10.13")


def test_a_cpu_only_engine_leaves_the_wheelhouse_incomplete(jetwheel, index):
    index.wheel("tensorflow", files=native("tensorflow"))
    Path("in.txt").write_text("tensorflow\n")
    build = ("build", "--requirements", "in.txt", "--target", "thor-jp7.0", "--wheelhouse", "out")
    jetwheel(*build).expect(1, "MISSING", "CPU-only")
    jetwheel(*build, "--overrides", "tensorflow.gpu=false").expect(0)
    assert json.loads(Path("out/wheelhouse.json").read_text())["cpu_accepted"] == ["tensorflow"]
