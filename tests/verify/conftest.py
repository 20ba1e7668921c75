import pytest


@pytest.fixture
def verify(jetwheel):
    def run(wheel, target="thor-jp7.0", *flags):
        result = jetwheel(
            "verify", "--wheel", wheel, *(["--target", target] if target else []), "--json", *flags
        )
        return result.expect(0 if result.json["ok"] else 1)

    return run
