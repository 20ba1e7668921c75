import pytest
from hypothesis import given
from hypothesis import strategies as st

from jetwheel.errors import Refused
from jetwheel.files import load_state, save_state
from jetwheel.workspace import Workspace


@given(
    st.lists(
        st.text("a/._- $\u00e9\n", min_size=1, max_size=300), min_size=2, max_size=2, unique=True
    )
)
def test_each_ref_gets_its_own_plain_folder_inside_src(tmp_path, refs):
    first, second = (Workspace(tmp_path).tree("pytorch", ref, "host").source for ref in refs)
    assert first != second
    assert first.parent == tmp_path / "src"
    assert first.name.isascii() and " " not in first.name and len(first.name) < 100


def test_two_logs_in_one_second_do_not_share_a_file(tmp_path):
    workspace = Workspace(tmp_path)
    assert workspace.new_log("pytorch-py3.12") != workspace.new_log("pytorch-py3.12")


def test_state_from_a_later_format_is_refused_and_cut_off_state_is_ignored(tmp_path):
    save_state(tmp_path / "state", 2, {"a": 1})
    assert load_state(tmp_path / "state", 2) == {"a": 1, "format": 2}
    with pytest.raises(Refused, match="newer jetwheel"):
        load_state(tmp_path / "state", 1)
    (tmp_path / "state").write_text('{"format": 1, "a')
    assert load_state(tmp_path / "state", 1) == {}
