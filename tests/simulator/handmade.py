"""Small binaries for column 0, assembled from registers with no help from the compiler."""

import numpy as np

from npubench.npu import bd, cdo, channels, locks, pdi, switch, txn, xclbin
from npubench.npu.access import BlockWrite, Write
from npubench.npu.bd import Bd
from npubench.npu.channels import Channel, Direction
from npubench.npu.device import DEVICES, L2_BYTES, Tile
from npubench.npu.switch import Port
from npubench.npu.xclbin import Partition
from npubench.simulator.machine import Machine

SHIM, MEM = Tile(0, 0), Tile(0, 1)
READ, READ_1 = (Channel(SHIM, Direction.MM2S, number) for number in (0, 1))
WRITE, WRITE_1 = (Channel(SHIM, Direction.S2MM, number) for number in (0, 1))
OWN_MEMORY, OWN_LOCKS = L2_BYTES // 4, 64
UNTOUCHED = 0xDEAD


def into_l2(number):
    return Channel(MEM, Direction.S2MM, number)


def out_of_l2(number):
    return Channel(MEM, Direction.MM2S, number)


def l2_bd(at, length, acquire, release, count=1, **fields):
    """Takes `count` from one lock of the memory tile, and gives as much to another."""
    taking = {"acquire_enable": 1, "acquire_id": OWN_LOCKS + acquire, "acquire_value": -count}
    giving = {"release_id": OWN_LOCKS + release, "release_value": count}
    return {"address": OWN_MEMORY + at, "length": length, **taking, **giving, **fields}


class Binary:
    def __init__(self, tokens=True, device="npu1"):
        self.device = DEVICES[device]
        self.static = [*switch.connect(SHIM, Port("ctrl", 0), Port("south", 0))] if tokens else []
        self.control = []

    def route(self, source, target):
        """Between the shim and the memory tile, on the wire with the shim channel's number."""
        start, end = switch.dma_port(source), switch.dma_port(target)
        if source.tile == target.tile:
            self.static += switch.connect(source.tile, start, end)
        else:
            up = source.tile == SHIM
            wire = source.number if up else target.number
            self.static += switch.connect(
                source.tile, start, Port("north" if up else "south", wire)
            )
            self.static += switch.connect(target.tile, Port("south" if up else "north", wire), end)
        self.attach(*(channel for channel in (source, target) if channel.tile == SHIM))

    def rule(self, tile, slave, packet_id, arbiter, msel=0, mask=31, slot=0):
        """Sends the packets of a slave port with this id to an arbiter."""
        fields = {"id": packet_id, "id_mask": mask, "arbiter": arbiter, "msel": msel}
        self.static += (
            Write(switch.slave_address(tile, slave), switch.SLAVE.encode(enable=1, packet=1)),
            Write(switch.slot_address(tile, slave, slot), switch.SLOT.encode(enable=1, **fields)),
        )

    def outlet(self, tile, master, arbiter, msels=1, drop_header=1):
        """Lets a master port take from an arbiter."""
        fields = {"arbiter": arbiter, "msel_mask": msels, "drop_header": drop_header}
        value = switch.PACKET_MASTER.encode(enable=1, packet=1, **fields)
        self.static.append(Write(switch.master_address(tile, master), value))

    def attach(self, *shim_channels):
        for channel in shim_channels:
            port = switch.dma_port(channel).number
            self.static.append(switch.attach_shim_dma(SHIM, channel.direction, port))

    def store(self, at, *words):
        self.static.append(BlockWrite(MEM.address(4 * at), words))

    def lock(self, number, value):
        self.static.append(locks.set_lock(MEM, number, value))

    def bd(self, tile, number, **fields):
        self.static.append(_write(tile, number, fields))

    def ring(self, channel, first, *bds):
        for index, fields in enumerate(bds):
            following = {"use_next": 1, "next_bd": first + (index + 1) % len(bds)}
            self.static.append(_write(MEM, first + index, {**following, **fields}))
        self.static.append(channels.push(channel, first))

    def shim_bd(self, number, argument, length, at=0, **fields):
        write = _write(SHIM, number, {"length": length, **fields})
        self.control += write, txn.Patch(write.address + 4, argument, 4 * at)

    def push(self, channel, number, runs=1, token=False):
        self.control.append(channels.push(channel, number, runs, token))

    def wait(self, channel):
        self.control.append(txn.Wait(channel))

    def send(self, length, channel=READ, number=0, argument=0, runs=1, token=False, **fields):
        self.shim_bd(number, argument, length, **fields)
        self.push(channel, number, runs, token)

    def receive(self, length, channel=WRITE, number=15, argument=1, runs=1, **fields):
        self.send(length, channel, number, argument, runs, token=True, **fields)

    def files(self):
        image = pdi.wrap(cdo.encode(self.static))
        insts = txn.encode(txn.Header.for_device(self.device), self.control)
        return xclbin.encode(Partition(image, 4, (1,))), insts

    def save(self, folder):
        paths = folder / "design.xclbin", folder / "insts.bin"
        for path, content in zip(paths, self.files(), strict=True):
            path.write_bytes(content)
        return paths

    def machine(self, jitter=None):
        return Machine(*self.files(), jitter=jitter)

    def run(self, words_in=64, words_out=64, jitter=None):
        """Argument 0 holds 0, 1, 2, ..., so the output lists the addresses that were read."""
        output = np.full(words_out, UNTOUCHED, np.uint32)
        buffers = np.arange(words_in, dtype=np.uint32), output
        self.launch = self.machine(jitter).launch([buffer.view(np.uint8) for buffer in buffers])
        return output.tolist()


def _write(tile, number, fields):
    return BlockWrite(
        bd.bd_address(tile, number), bd.encode(tile.kind, Bd(**{"valid": 1, **fields}))
    )


def loopback(tokens=True):
    """What the shim reads goes straight back out."""
    binary = Binary(tokens)
    binary.route(READ, WRITE)
    return binary


def through_l2(free=1, fill=None, drain=None):
    """Copies 64 words through one L2 buffer of 16. `fill` and `drain` change its BDs."""
    binary = Binary()
    binary.route(READ, into_l2(0))
    binary.route(out_of_l2(0), WRITE)
    binary.lock(0, free)
    binary.ring(into_l2(0), 2, {**l2_bd(0, 16, acquire=0, release=1), **(fill or {})})
    binary.ring(out_of_l2(0), 3, {**l2_bd(0, 16, acquire=1, release=0), **(drain or {})})
    binary.send(64)
    binary.receive(64)
    binary.wait(WRITE)
    return binary
