import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jetwheel.errors import Damaged
from jetwheel.wheel.archive import Archive

NAMES = st.text("ab. ,\u00e9\u4e2d", min_size=1)


@given(
    st.dictionaries(NAMES, st.binary(max_size=300), min_size=1, max_size=8),
    st.booleans(),
    st.booleans(),
)
def test_we_read_what_zipfile_wrote(tmp_path, monkeypatch, members, deflated, zip_64):
    with monkeypatch.context() as changed:
        if zip_64:
            changed.setattr(zipfile, "ZIP64_LIMIT", 10)
        with zipfile.ZipFile(tmp_path / "a.zip", "w", 8 * deflated) as written:
            written.comment = b"a comment"
            written.writestr("folder/", "")
            for name, content in members.items():
                with written.open(name, "w", force_zip64=zip_64) as member:
                    member.write(content)
    with Archive(tmp_path / "a.zip") as archive:
        assert {name: b"".join(archive.chunks(name)) for name in archive.sizes} == members


def test_a_name_that_is_there_twice_is_damage(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as written:
        written.writestr("a", "checked")
        with pytest.warns(UserWarning, match="Duplicate"):
            written.writestr("a", "installed")
    with pytest.raises(Damaged, match="holds a twice"):
        Archive(tmp_path / "a.zip")
