import pytest
from hypothesis import given
from hypothesis import strategies as st

from jetwheel.redact import Redactor, is_secret_name, without_credentials


@given(st.text("abcXYZ019%:@!$&+=~", min_size=1, max_size=30))
def test_no_password_survives_in_a_url(password):
    text = f"fetching https://user:{password}@example.invalid/a.git now"
    assert Redactor({})(text) == "fetching https://***@example.invalid/a.git now"
    assert without_credentials(text) == "fetching https://example.invalid/a.git now"


def test_a_password_from_a_url_in_the_environment_is_masked_on_its_own():
    redact = Redactor({"PIP_INDEX_URL": "https://me:s%33cret99@example.invalid/simple"})
    assert redact("login failed for s3cret99") == "login failed for ***"


def test_tokens_in_a_query_are_masked():
    assert Redactor({})("https://example.invalid/a?x=1&access_token=abc").endswith(
        "x=1&access_token=***"
    )


def test_an_ssh_user_is_part_of_the_address():
    assert without_credentials("ssh://git@example.invalid/a") == "ssh://git@example.invalid/a"


@pytest.mark.parametrize(
    ("name", "secret"),
    [
        ("GITHUB_TOKEN", True),
        ("BUILD_PASSWORD", True),
        ("AWS_SECRET_ACCESS_KEY", True),
        ("PATH", False),
        ("USE_CUDA", False),
        ("SSH_AUTH_SOCK", False),
    ],
)
def test_secret_names(name, secret):
    assert is_secret_name(name) == secret
