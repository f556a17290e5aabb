"""Switches, locks, task queues and core control, against the accesses that aie-rt makes."""

from itertools import product

import pytest

from npubench.npu import channels, core, locks, switch
from npubench.npu.access import MaskPoll, MaskWrite, Write
from npubench.npu.channels import Channel, Direction
from npubench.npu.device import Kind, Tile
from npubench.npu.errors import FieldError
from npubench.npu.registers import Role, locate
from npubench.npu.switch import Port
from tests.npu import encoders
from tests.vectors import load

VECTORS = load("switch_lock_queue")
ACCEPTED = {case["name"]: case for case in VECTORS["cases"] if case["outcome"] == "ok"}
REFUSED = {case["name"]: case for case in VECTORS["cases"] if case["outcome"] != "ok"}
SWITCHES = {table["tile"]: table for table in VECTORS["switches"]}
ACCESS_TYPES = {"write": Write, "mask_write": MaskWrite, "mask_poll": MaskPoll}


def port(name):
    return Port(name[:-1], int(name[-1]))


def tile_of(case):
    return Tile(case["col"], case["row"])


def channel_of(case):
    args = case["args"]
    return Channel(tile_of(case), Direction[args["direction"].upper()], args["channel"])


def encode(case):
    tile, args = tile_of(case), case["args"]
    match case["op"]:
        case "circuit":
            pairs = (switch.connect(tile, port(args["slave"]), port(m)) for m in args["masters"])
            return [access for pair in pairs for access in pair]
        case "packet_slave":
            rule = (args[key] for key in ("slot", "id", "id_mask", "msel", "arbiter"))
            return list(encoders.packet_slave(tile, port(args["slave"]), *rule))
        case "packet_master":
            return [encoders.packet_master(tile, **args | {"master": port(args["master"])})]
        case "shim_mux":
            return [switch.attach_shim_dma(tile, Direction.MM2S, args["south_port"])]
        case "shim_demux":
            return [switch.attach_shim_dma(tile, Direction.S2MM, args["south_port"])]
        case "lock_init":
            return [locks.set_lock(tile, args["id"], args["value"])]
        case "lock_acquire" | "lock_release":
            return [
                encoders.request_lock(tile, args["id"], args["value"], case["op"] == "lock_acquire")
            ]
        case "queue_push":
            return [channels.push(channel_of(case), args["bd_id"], args["runs"], args["token"])]
        case "controller_id":
            return [encoders.set_controller_id(channel_of(case), args["id"])]
        case "channel_reset":
            return [channels.set_reset(channel_of(case), args["asserted"])]
        case "wait_idle":
            return [encoders.wait_idle(channel_of(case))]
        case "core":
            bit = "reset" if "reset" in args["action"] else "enable"
            return [core.set_control(tile, bit, asserted=args["action"] == bit)]


def recorded(case):
    return [
        ACCESS_TYPES[access["kind"]](**{k: int(v, 16) for k, v in access.items() if k != "kind"})
        for access in case["accesses"]
    ]


def cases_of(op):
    chosen = {name: case for name, case in ACCEPTED.items() if case["op"] == op}
    return pytest.mark.parametrize("case", chosen.values(), ids=chosen)


@pytest.mark.parametrize("case", ACCEPTED.values(), ids=ACCEPTED)
def test_encode(case):
    # As tuples, a masked write and a poll are equal.
    assert list(map(repr, encode(case))) == list(map(repr, recorded(case)))


@pytest.mark.parametrize("case", REFUSED.values(), ids=REFUSED)
def test_what_the_hardware_cannot_hold_is_refused(case):
    with pytest.raises(FieldError):
        encode(case)


@cases_of("circuit")
def test_decode_circuit(case):
    kind, accesses = Kind(case["tile"]), recorded(case)
    for name, master, slave in zip(
        case["args"]["masters"], accesses[::2], accesses[1::2], strict=True
    ):
        source = switch.MASTER.decode(master.value)["slave"]
        assert str(switch.SLAVES[kind][source]) == case["args"]["slave"]
        assert locate(slave.address) == (tile_of(case), Role.SLAVE, source, 0)
        at = locate(master.address)
        assert (at.role, str(switch.MASTERS[kind][at.number])) == (Role.MASTER, name)


@cases_of("queue_push")
def test_decode_push(case):
    args, (access,) = case["args"], recorded(case)
    at = locate(access.address)
    assert (at.role, at.channel) == (Role.QUEUE, channel_of(case))
    task = channels.QUEUE[at.tile.kind].decode(access.value)
    assert task == {"bd": args["bd_id"], "runs": args["runs"], "token": args["token"]}


@cases_of("lock_init")
def test_decode_lock(case):
    (access,) = recorded(case)
    assert locate(access.address) == (tile_of(case), Role.LOCK, case["args"]["id"], 0)
    assert locks.VALUE.decode(access.value) == case["args"]["value"]


@cases_of("packet_slave")
def test_decode_packet_slot(case):
    _, access = recorded(case)
    at, rule = locate(access.address), switch.SLOT.decode(access.value)
    assert (at.role, rule.pop("enable")) == (Role.SLOT, 1)
    slave = str(switch.SLAVES[at.tile.kind][at.number])
    assert {"slave": slave, "slot": at.part, **rule} == case["args"]


@pytest.mark.parametrize("table", SWITCHES.values(), ids=SWITCHES)
def test_ports_and_their_connections(table):
    kind = Kind(table["tile"])
    assert list(map(str, switch.SLAVES[kind])) == table["slaves"]
    assert list(map(str, switch.MASTERS[kind])) == table["masters"]
    forbidden = {}
    for slave, master in product(table["slaves"], table["masters"]):
        if not switch.may_connect(kind, port(slave), port(master)):
            forbidden.setdefault(slave, []).append(master)
    assert forbidden == table["forbidden"]
