import pytest

from bench.compiles import cpu_of
from bench.cost import cost_of
from jetwheel.errors import Failed

COMPILE = ["g++", "-c", "main.cpp", "-o", "main.o"]


def test_a_measured_compile_is_silent_and_leaves_the_tree_alone(tmp_path, capfd):
    (tmp_path / "main.cpp").write_text("#warning harmless\n")
    assert cpu_of(COMPILE, tmp_path) > 0
    assert capfd.readouterr().err == ""
    assert [file.name for file in tmp_path.iterdir()] == ["main.cpp"]


def test_a_measured_compile_that_fails_shows_why(tmp_path, capfd):
    (tmp_path / "main.cpp").write_text("#error broken on purpose\n")
    with pytest.raises(Failed):
        cpu_of(COMPILE, tmp_path)
    assert "broken on purpose" in capfd.readouterr().err


def test_a_measured_command_may_end_with_a_status_that_is_allowed():
    assert cost_of(["false"], statuses=(0, 1)).wall > 0
    with pytest.raises(Failed):
        cost_of(["false"])
