import pytest

from tests.ops.samples import LAYOUTS

# Views and memory order are settled before any code is generated. So the HLO interpreter, which
# starts much sooner, checks most layouts, and native code the one with the oddest strides.
NATIVE_LAYOUT = "reversed"


@pytest.fixture(params=LAYOUTS)
def layout(request, monkeypatch):
    """A function that lays an array out otherwise."""
    if request.param != NATIVE_LAYOUT:
        monkeypatch.setenv("NUMFUSE_TEST_INTERPRET", "1")
    return LAYOUTS[request.param]
