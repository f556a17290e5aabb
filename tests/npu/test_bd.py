"""Buffer descriptors, against the words that aie-rt writes."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from npubench.npu import bd
from npubench.npu.device import DEVICES, Kind, Tile
from npubench.npu.errors import FieldError
from tests.npu.encoders import to_words
from tests.vectors import load

CASES = load("bd_registers")["cases"]
ACCEPTED = {case["name"]: case for case in CASES if case["outcome"] == "ok"}
REFUSED = {case["name"]: case for case in CASES if case["outcome"] != "ok"}


def descriptor(case):
    """Only renames the vector's keys: every check is the encoder's."""
    given = case["bd"]
    high, low = divmod(given["address_bytes"], 1 << 32)
    fields = {
        "address": to_words(low, "the address"),
        "address_high": high,
        "length": to_words(given["length_bytes"], "the length"),
        "valid": int(given.get("valid", True)),
    }
    for d, dimension in enumerate(given.get("dims", [])):
        fields[f"d{d}_step"] = dimension["step"]
        if d < bd.DIMENSIONS[Kind(case["tile"])] - 1:  # the last one has no wrap
            fields[f"d{d}_wrap"] = dimension["wrap"]
    for d, pad in enumerate(given.get("pad", [])):
        fields |= {f"d{d}_pad_{side}": size for side, size in pad.items()}
    for group in ("iteration", "acquire", "release", "packet"):
        fields |= {f"{group}_{name}": value for name, value in given.get(group, {}).items()}
    for name in ("next_bd", "out_of_order_id", "compression", "suppress_tlast"):
        fields[name] = int(given.get(name, 0))
    enables = {"use_next": "next_bd", "acquire_enable": "acquire", "packet_enable": "packet"}
    fields |= {bit: int(key in given) for bit, key in enables.items()}
    axi = dict(given.get("axi", {}))
    burst = (64, 128, 256, 512).index(axi.pop("burst_bytes", 64))
    return bd.Bd(**fields, **axi, burst=burst)


def write(case):
    tile = Tile(case["col"], case["row"])
    return bd.write_bd(DEVICES[case["device"]], tile, case["bd_id"], descriptor(case))


def words(case):
    return tuple(int(word, 16) for word in case["words"])


@pytest.mark.parametrize("case", ACCEPTED.values(), ids=ACCEPTED)
def test_encode(case):
    assert write(case) == (int(case["address"], 16), words(case))


@pytest.mark.parametrize("case", ACCEPTED.values(), ids=ACCEPTED)
def test_decode(case):
    assert bd.decode(Kind(case["tile"]), words(case)) == descriptor(case)


@pytest.mark.parametrize("case", REFUSED.values(), ids=REFUSED)
def test_what_the_hardware_cannot_hold_is_refused(case):
    with pytest.raises(FieldError):
        write(case)


@pytest.mark.parametrize("kind", Kind)
@given(data=st.data())
def test_fields_do_not_disturb_each_other(kind, data):
    layout = bd.LAYOUTS[kind]
    ranges = {name: st.integers(f.minimum, f.maximum) for name, f in layout.fields.items()}
    values = data.draw(st.fixed_dictionaries(ranges))
    assert layout.decode_words(layout.encode_words(values.items())) == values
