"""Designs whose cores hold small programs for npu1, from our assembler."""

import re
import struct

from npubench.compiler.options import Options
from npubench.compiler.pipeline import compile_design
from npubench.npu import bd, cdo, channels, core, locks, parameters, pdi, switch, txn, xclbin
from npubench.npu.access import BlockWrite
from npubench.npu.bd import Bd
from npubench.npu.channels import Channel, Direction
from npubench.npu.device import DEVICES, Tile
from npubench.npu.dtypes import DType
from npubench.npu.isa import assemble, instruction_set
from npubench.npu.registers import Role, locate
from npubench.npu.switch import Port
from npubench.workloads.operations import Matmul
from tests.simulator.handmade import READ, SHIM, WRITE, Binary

FIRST, SECOND = Tile(0, 2), Tile(0, 3)
OWN, SOUTH = 0x70000, 0x40000


def load_program(tile, text, device="npu1"):
    """`wait N` stands for N empty bundles."""
    text = re.sub(r"wait (\d+)", lambda match: "nop\n" * int(match[1]), text)
    code = assemble(instruction_set(DEVICES[device]), text).code
    code += bytes(-len(code) % 4)
    words = struct.unpack(f"<{len(code) // 4}I", code)
    return BlockWrite(tile.address(core.PROGRAM_OFFSET), words)


def take(lock):
    return f"acq #{lock}, r20\nwait 4\n"


def give(lock):
    return f"wait 6\nrel #{lock}, r21\nwait 4\n"


def for_ever(body):
    return f"mova r20, #-1\nmova r21, #1\nwait 4\nagain: nop\n{body}\nj #again\nwait 5\n"


def repeated(count, body, name, counter="r10"):
    start = f"movxm {counter}, #{count}\n{name}: nop\n"
    return f"{start}{body}\nadd {counter}, {counter}, #-1\njnz {counter}, #{name}\nwait 5\n"


class CoreBinary(Binary):
    """Column 0, with streams of words between the shim and its cores."""

    IN, OUT, WORDS = 0x1000, 0x5000, 16

    def program(self, tile, text):
        self.static += load_program(tile, text), core.set_control(tile, "reset", False)
        self.static.append(core.set_control(tile, "enable", True))

    def feed(self, tile, port=None):
        """Argument 0 goes to the tile's buffer `IN`, behind locks 0 and 1, or to a port."""
        start = switch.dma_port(READ)
        self.static.append(switch.attach_shim_dma(SHIM, Direction.MM2S, start.number))
        for row in range(tile.row):
            self.static += switch.connect(Tile(0, row), start, Port("north", 0))
            start = Port("south", 0)
        channel = Channel(tile, Direction.S2MM, 0)
        self.static += switch.connect(tile, start, port or switch.dma_port(channel))
        if not port:
            self._ring(channel, 0, self.IN, acquire=0, release=1)
            self.static.append(locks.set_lock(tile, 0, 1))

    def drain(self, tile, port=None):
        """Argument 1 comes from the tile's buffer `OUT`, behind locks 2 and 3, or from a port."""
        channel, end = Channel(tile, Direction.MM2S, 0), switch.dma_port(WRITE)
        start = port or switch.dma_port(channel)
        for row in range(tile.row, SHIM.row, -1):
            self.static += switch.connect(Tile(0, row), start, Port("south", 0))
            start = Port("north", 0)
        self.static += switch.connect(SHIM, start, end)
        self.static.append(switch.attach_shim_dma(SHIM, Direction.S2MM, end.number))
        if not port:
            self._ring(channel, 1, self.OUT, acquire=3, release=2)
            self.static.append(locks.set_lock(tile, 2, 1))

    def move(self, words=64):
        self.send(words)
        self.receive(words)
        self.wait(WRITE)
        return self

    def _ring(self, channel, number, address, acquire, release):
        taking = {"acquire_enable": 1, "acquire_id": acquire, "acquire_value": -1}
        giving = {"release_id": release, "release_value": 1, "use_next": 1, "next_bd": number}
        fields = Bd(valid=1, address=address // 4, length=self.WORDS, **taking, **giving)
        write = BlockWrite(bd.bd_address(channel.tile, number), bd.encode(FIRST.kind, fields))
        self.static += write, channels.push(channel, number)


def each_word(change, source=OWN + CoreBinary.IN, target=OWN + CoreBinary.OUT):
    """Takes each word of a buffer through r0."""
    body = f"lda r0, [p0], #4\nwait 6\n{change}\nst r0, [p1], #4"
    return f"movxm p0, #{source}\nmovxm p1, #{target}\n{repeated(CoreBinary.WORDS, body, 'word')}"


def between_locks(work):
    return f"{take(49)}{take(50)}{work}\n{give(48)}{give(51)}"


def one_core(text):
    binary = CoreBinary()
    binary.feed(FIRST)
    binary.drain(FIRST)
    binary.program(FIRST, text)
    return binary


# The multiply, its mode, the tile, and the registers of a block of A and of C.
_KERNELS = {
    DType.I8: ("vmac cm{0}, cm{0}", 776, (8, 8, 16), ["wl0"], ["amll", "amlh", "amhl", "amhh"]),
    DType.BF16: ("vmac.f bml{0}, bml{0}", 28, (8, 4, 16), ["wl0", "wh0"], ["amll", "amlh"]),
}
SHAPE = 32, 32, 64
ENDLESS = 1 << 30


def kernel(dtype):
    """Adds A at p0 times B at p1 to C at p2. C is two blocks, and so is K."""
    multiply, mode, _, a_parts, c_parts = _KERNELS[dtype]
    c = [(f"{part}{block}", block) for block in (0, 1) for part in c_parts]
    loads = "".join(f"vlda {name}, [p2, #{32 * i}]\n" for i, (name, _) in enumerate(c))
    stores = "".join(f"vst {name}, [p2, #{32 * i}]\n" for i, (name, _) in enumerate(c))
    step = "vlda wl2, [p1], #32\nvlda wh2, [p1], #32\n"
    for block in (0, 1):
        step += "".join(f"vlda {name}, [p0], #32\n" for name in a_parts)
        step += f"wait 7\n{multiply.format(block)}, x0, x2, r0\n"
    return f"movxm r0, #{mode}\n{loads}{repeated(2, step, 'along_k', 'r1')}{stores}"


def matmul_program(block, inline=False):
    """As mlir-aie's: for ever, a lap of C's ring; for each C, laps of the rings of A and B."""
    a, b, c = block.operands
    text = ""
    for lap, output in enumerate(c.addresses):
        trips = ""
        for turn, inputs in enumerate(zip(a.addresses, b.addresses, strict=True)):
            trips += take(48 + a.acquire) + take(48 + b.acquire)
            trips += "".join(f"movxm p{i}, #{OWN + at}\n" for i, at in enumerate((*inputs, output)))
            inlined = kernel(block.dtype).replace("along_k", f"along_k{lap}{turn}")
            trips += inlined if inline else "jl #kernel\nwait 5\n"
            trips += give(48 + a.release) + give(48 + b.release)
        text += f"{take(48 + c.acquire)}movxm p2, #{OWN + output}\nmova r2, #0\n"
        text += repeated(block.operand_bytes[2] // 4, "st r2, [p2], #4", f"clear{lap}", "r11")
        text += repeated(block.trips // len(a.addresses), trips, f"trips{lap}", "r12")
        text += give(48 + c.release)
    main = f"mova r20, #-1\nmova r21, #1\n{repeated(ENDLESS, text, 'outputs', 'r13')}done\nwait 8\n"
    return f"{main}kernel: nop\n{kernel(block.dtype)}ret lr\nwait 5\n"


def save_matmul(
    folder, dtype=DType.I8, edit=None, inline=False, ours=False, shape=SHAPE, setting=None
):
    """On four cores, with parameter blocks only if it is `ours`.

    For each tile, `edit` changes the program, and `setting` gives control code that goes first.
    """
    options = Options(grid=(2, 2), tile=_KERNELS[dtype][2])
    design = compile_design(Matmul(*shape, dtype, dtype.accumulator), options)
    partition, commands, settings = xclbin.decode(design.xclbin), [], []
    for command in cdo.decode(pdi.unwrap(partition.pdi)):
        at = locate(command.address)
        if at.role is Role.MEMORY:
            text = matmul_program(parameters.decode(command.data), inline)
            commands.append(load_program(at.tile, edit(at.tile, text) if edit else text))
            settings += setting(at.tile) if setting else ()
        if at.role is not Role.MEMORY or ours:
            commands.append(command)
    header, control = txn.decode(design.insts)
    image = pdi.wrap(cdo.encode(commands))
    (folder / "design.xclbin").write_bytes(xclbin.encode(partition._replace(pdi=image)))
    (folder / "insts.bin").write_bytes(txn.encode(header, [*settings, *control]))
    files = {"xclbin": str(folder / "design.xclbin"), "insts": str(folder / "insts.bin")}
    return {**files, "shape": "x".join(map(str, shape)), "dtype": str(dtype)}
