import pytest

from npubench.npu.device import DEVICES
from npubench.npu.isa import instruction_set


@pytest.fixture(params=DEVICES)
def isa(request):
    return instruction_set(DEVICES[request.param])
