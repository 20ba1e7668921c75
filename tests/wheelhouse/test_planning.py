"""What is planned for a project, beyond the newest release of each package."""

import json
from pathlib import Path

import pytest

from tests.support.wheels import library, pack
from tests.wheelhouse.index import ARM, native, rows, statuses, versions

ORIN = "orin-jp6.2"
RECIPE = "format = 1\nrepo = 'https://localhost/it.git'\nref = 'v1.5.0'\nreleases = '>=1.5,<2.1'\n"
ENGINE = "format = 1\n[facts]\nsame_files = ['motor-gpu']\n[facts.gpu]\nrole = 'engine'\ntwin = 'motor-gpu'\nsource = 'a test'\n"


def settings(text):
    Path("jetwheel.toml").write_text(text)


def recipe(name, text):
    Path("recipes").mkdir(exist_ok=True)
    Path(f"recipes/{name}.toml").write_text(text)


@pytest.fixture
def motor(index):
    """An engine like ONNX Runtime, whose twin has GPU code for Thor alone."""
    recipe("motor", ENGINE)
    index.wheel("app", requires=["motor>=1.2"])
    for version in ("1.0", "2.0"):
        index.wheel("motor", version, files=native("motor"))
    index.wheel("motor-gpu", "1.9", files=native("motor", "sm_110"))


def test_a_gpu_twin_takes_the_place_of_a_cpu_only_engine(judge, motor):
    found = rows(judge("app\n", "--json", "--strict").expect(0))
    assert {name: row["via"] for name, row in found.items()} == {"app": ["requirements.txt"], "motor-gpu": ["app"]}  # fmt: skip
    assert statuses(judge("app\nmotor-gpu\n", "--json")).keys() == {"app", "motor-gpu"}


@pytest.mark.slow
def test_a_cpu_only_engine_fails_until_it_is_accepted(judge, motor):
    row = rows(judge("app\n", "--json", target=ORIN).expect(1))["motor"]
    assert row["status"] == "CPU only" and "gpu = false under [overrides.motor]" in row["fix"]
    settings("[overrides.Motor]\ngpu = false\n")
    assert statuses(judge(None, "--json", "--strict", target=ORIN).expect(0))["motor"] == "CPU only"
    judge(None, "--overrides", "motor.gpu=true", target=ORIN).expect(1)


@pytest.mark.slow
def test_a_pin_that_keeps_the_twin_out_is_named_with_a_cure_that_works(judge, motor):
    row = rows(judge("motor==1.0\n", "--json").expect(1))["motor"]
    assert "motor-gpu 1.9 fits, but requirements.txt requires motor==1.0" in row["fix"]
    settings('[overrides.motor]\nuse = "motor-gpu"\n')
    assert versions(judge(None, "--json").expect(0)) == {"motor-gpu": "1.9"}


@pytest.mark.slow
def test_a_twin_is_built_if_there_is_a_recipe_and_reused_from_wheels(judge, motor, home):
    recipe("motor-gpu", RECIPE)
    found = judge("app\n", "--json", target=ORIN).expect(1)
    assert statuses(found) == {"app": "pure Python", "motor-gpu": "must be built"}
    assert versions(found)["motor-gpu"] == "1.5.0"
    pack(home / "wheels/py310", native("motor", "sm_87"), "motor_gpu", "1.5+cu126", ARM)
    assert versions(judge(None, "--json", target=ORIN).expect(0))["motor-gpu"] == "1.5+cu126"


@pytest.mark.slow
def test_one_opencv_is_kept_and_its_cpu_wheel_does_not_fail(judge, index):
    for name in ("opencv-python", "opencv-python-headless"):
        index.wheel(name, "4.10", files=native("cv2"))
    index.wheel("opencv-python", "4.12", files=native("cv2"))
    index.wheel("app", requires=["opencv-python-headless<4.11"])
    result = judge("app\nopencv-python\n", "--json", "--strict").expect(0)
    assert versions(result) == {"app": "1.0", "opencv-python": "4.10"}
    row = rows(result)["opencv-python"]
    assert row["status"] == "CPU only" and "hides JetPack's OpenCV" in row["fix"]
    index.wheel("opencv-contrib-python", "4.10", files=native("cv2"))
    index.sdist("opencv-contrib-python", "4.10", {"setup.py": ""})
    result = judge("app\n", "--json", "--overrides", "opencv-python.gpu=true")
    assert statuses(result) == {"app": "pure Python", "opencv-contrib-python": "must be built"}
    index.wheel("numpy", "1.26")
    index.wheel("numpy", "2.2")
    settings('[overrides.opencv-python]\nuse = "system"\n')
    result = judge("app\nnumpy\n", "--json").expect(0)
    assert statuses(result)["opencv-python-headless"] == "from the system"
    assert versions(result)["numpy"] == "1.26"


@pytest.mark.slow
def test_what_the_board_supplies_is_left_out_with_its_needs(judge, index):
    index.wheel("shim")
    index.wheel("tensorrt", "11.0", ["shim"])
    index.wheel("pyds")
    text = "tensorrt>=11\npyds\nrclpy\nvpi; sys_platform == 'win32'\n"
    result = judge(text, "--json").expect(0)
    assert statuses(result) == dict.fromkeys(("tensorrt", "pyds", "rclpy"), "from the system")
    assert "although requirements.txt requires tensorrt>=11" in result.json["notes"][0]
    row = rows(judge("tensorrt\n", "--json", "--python", "3.11").expect(1))["tensorrt"]
    assert "only for Python 3.12" in row["reason"]


@pytest.mark.slow
def test_the_variant_for_the_boards_cuda_is_taken(judge, index):
    for major, code in ((12, "sm_87"), (13, "sm_110")):
        index.wheel(f"cupy-cuda{major}x", "14.0", files=native("cupy", code))
        index.wheel("cuda-bindings", f"{major}.1", files=native("bindings"))
    text = "cupy-cuda12x\ncuda-bindings\n"
    assert versions(judge(text, "--json").expect(0)) == {"cupy-cuda13x": "14.0", "cuda-bindings": "13.1"}  # fmt: skip
    assert versions(judge(text, "--json", target=ORIN).expect(0)) == {"cupy-cuda12x": "14.0", "cuda-bindings": "12.1"}  # fmt: skip
    judge("cuda-bindings==13.1\n", target=ORIN).expect(1, "made for CUDA 13")


def test_what_only_a_wheel_for_another_cuda_needs_is_not_fetched(judge, index, home):
    index.wheel("cupy-cuda12x", "14.0", ["nvidia-cublas-cu12"], native("cupy", "sm_87"))
    index.wheel("nvidia-cublas-cu12", files=native("cublas", "sm_90"))
    found = rows(judge("cupy-cuda12x\n", "--json").expect(1))
    assert found["cupy-cuda12x"]["status"] == "cannot work"
    assert found["nvidia-cublas-cu12"]["drops_out"] and not list(home.rglob("nvidia*.whl"))


def test_jax_gets_its_plugin(judge, index):
    index.wheel("jax", "0.8", ["jaxlib", "jax-cuda13-plugin; extra == 'cuda13-local'"])
    index.wheel("jaxlib", "0.8", files=native("jaxlib"))
    index.wheel("jax-cuda13-plugin", "0.8", files=native("plugin", "sm_110"))
    assert statuses(judge("jax\n", "--json").expect(0))["jax-cuda13-plugin"] == "fits"
    assert statuses(judge(None, "--json", target=ORIN).expect(1))["jaxlib"] == "CPU only"


@pytest.mark.slow
def test_another_file_or_release_that_fits_comes_before_a_build(judge, index):
    index.wheel("kitchen", files=native("kitchen", "sm_90"))
    index.wheel("kitchen")
    for version, code in (("1.0", "sm_110"), ("1.1", "sm_110"), ("1.2", "sm_90")):
        index.wheel("fast", version, files=native("fast", code))
    index.sdist("fast", "1.3", {"PKG-INFO": "Metadata-Version: 2.4\nName: fast\nVersion: 1.3\n"})
    result = judge("kitchen\nfast\n", "--json").expect(0)
    assert rows(result)["kitchen"]["file"] == "kitchen-1.0-py3-none-any.whl"
    assert versions(result)["fast"] == "1.1" and "fast 1.1 is taken" in result.json["notes"][0]
    assert statuses(judge("fast>=1.2\n", "--json").expect(1)) == {"fast": "must be built"}


@pytest.mark.slow
def test_verify_and_plan_agree_on_the_torch_to_build_and_its_libraries(judge, jetwheel, index):
    index.wheel("torch", "2.9.1", files=native("torch"))
    index.wheel("torch", "2.11.0", files=native("torch", "sm_110"))
    index.wheel("torchaudio", "2.9.1", ["torch==2.9.1"], native("torchaudio"))
    index.wheel("torchaudio", "2.11.0", files=native("torchaudio", "sm_110"))
    paired = {"torch": "2.9.1", "torchaudio": "2.9.1"}
    assert versions(judge("torch\ntorchaudio\n", "--json", target=ORIN).expect(1)) == paired
    plan = jetwheel("plan", "--requirements", "requirements.txt", "--target", ORIN, "--json").json
    assert {row["name"]: row["version"] for row in plan["packages"]} == paired
    hint = rows(judge("torch<2.10\n", "--json").expect(1))["torch"]["fix"]
    assert "The public torch" in hint and "requirements.txt requires torch<2.10" in hint


@pytest.mark.slow
def test_no_older_release_is_taken_to_escape_a_bound_on_torch(judge, index):
    index.wheel("torch", "2.8.0", files=native("torch"))
    index.wheel("torch", "2.11.0", files=native("torch", "sm_110"))
    index.wheel("speech", "3.7.2", ["torch>=2"])
    index.wheel("speech", "3.7.4", ["torch<2.9"])
    result = judge("speech\n", "--json").expect(1)
    assert versions(result) == {"speech": "3.7.4", "torch": "2.8.0"}
    assert "speech 3.7.4 requires torch<2.9" in rows(result)["torch"]["fix"]


@pytest.mark.slow
@pytest.mark.parametrize(("held", "status"), [("tvm_ffi", 0), ("other", 1)])
def test_a_library_that_another_wheel_holds_is_no_warning(judge, index, held, status):
    index.wheel("grammar", requires=["tvm-ffi"], files=native("grammar", needs=("libtvm_ffi.so",)))
    index.wheel("tvm-ffi", files=native(held))
    judge("grammar\n", "--strict").expect(status)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "status"), [("nccl-extensions", "fits"), ("other", "cannot work")]
)
def test_a_part_for_several_gpus_may_count_on_the_nccl_of_the_set(judge, index, name, status):
    index.wheel("nvidia-nccl-cu13", files={"nvidia/nccl/lib/libnccl.so.2": library()})
    index.wheel(name, files=native("extra", "sm_110", needs=("libnccl.so.2",)))
    assert statuses(judge(f"{name}\nnvidia-nccl-cu13\n", "--json"))[name] == status
    assert statuses(judge(f"{name}\n", "--json"))[name] == "cannot work"


def test_a_pin_that_forces_an_old_release_is_named(judge, index):
    index.wheel("robot", "0.3")
    index.wheel("robot", "0.7", ["camera<2"])
    index.wheel("camera", "1.0", files=native("camera"), tag="cp310-abi3-manylinux_2_28_x86_64")
    index.wheel("camera", "2.0", files=native("camera"))
    [note] = judge("robot\n", "--json").expect(0).json["notes"]
    assert "robot 0.3 is taken, and not 0.7: that needs camera<2" in note
    assert versions(judge(None, "--json", "--overrides", "camera.use=camera")) == {"robot": "0.7", "camera": "2.0"}  # fmt: skip


def test_a_projects_python_extras_and_groups_are_honoured(judge, index):
    for name in ("base", "fast", "lint"):
        index.wheel(name)
    text = (
        "[project]\nname = 'it'\nversion = '1'\nrequires-python = '>=3.11'\ndependencies = ['base']\n"
        "optional-dependencies.GPU = ['fast']\n[dependency-groups]\ndev = ['lint']\n"
    )
    file = {"file": "pyproject.toml", "target": ORIN}
    result = judge(text, "--json", **file).expect(0, "does not allow Python 3.10")
    assert (result.json["python"], versions(result).keys()) == ("3.11", {"base"})
    assert "--extra can add gpu" in result.json["notes"][0]
    assert versions(judge(None, "--json", "--extra", "gpu", "--group", "dev", **file)).keys() == {"base", "fast", "lint"}  # fmt: skip
    judge(None, "--python", "3.10", **file).expect(2, "requires Python >=3.11")
    judge(None, "--extra", "gpus", **file).expect(2, "has no extra 'gpus'", "gpu")


def test_overrides_skip_replace_and_waive_one_package(judge, index, tmp_path):
    index.wheel("app", requires=["stubborn", "odd", "other", "ruamel.yaml"])
    for name in ("odd", "other"):
        index.wheel(name, files=native(name, "sm_90"))
    wheel = pack(tmp_path, {}, "ruamel_yaml", "3.0", "py3-none-any")
    settings(
        '[overrides.stubborn]\nuse = "nothing"\n[overrides.odd]\nallow = ["gpu-code"]\n'
        f'[overrides.ruamel.yaml]\nuse = "{wheel}"\n[overrides.typo]\ngpu = false\n'
    )
    result = judge("app\n", "--json").expect(1)
    assert statuses(result) == {"app": "pure Python", "odd": "fits", "other": "cannot work", "ruamel-yaml": "pure Python"}  # fmt: skip
    assert 'use = "nothing" under [overrides.other]' in rows(result)["other"]["fix"]
    assert "[overrides.typo] does nothing" in json.dumps(result.json["notes"])


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("[overrides.a]\nuses = 'b'", "Did you mean use"),
        ("[overrides.a]\ngpu = 'no'", "must be true or false"),
        ("[overrides.a]\nallow = ['symbol']", "Did you mean symbols"),
        ("[overrides.a]\nuse = './missing'", "neither a folder nor a file"),
        ("[overrides.a]\nset = ['A=1']", "must be a table"),
        ("[overrides]\na = 'b'", "one table for each package"),
    ],
)
def test_a_wrong_override_is_refused(judge, text, said):
    settings(text)
    judge("a\n").expect(2, said)


@pytest.mark.slow
def test_the_report_holds_decisions_and_fits_the_terminal(judge, motor, index, monkeypatch):
    monkeypatch.setenv("COLUMNS", "60")
    index.wheel("plain")
    lines = judge("app\nplain\n", target=ORIN).expect(1).out.splitlines()
    assert lines[1] == "  motor 2.0: CPU only, needed by app"
    assert lines[-1] == "3 packages: pure Python 2, CPU only 1."
    assert max(map(len, lines)) <= 60 and "plain" not in "".join(lines)
    judge(None, "--details", target=ORIN).expect(1, "plain 1.0")
