"""Damages a compiled design at random, field by field, so that it still passes the readers."""

import random
from functools import cache

import numpy as np

from npubench.compiler.options import Options
from npubench.compiler.pipeline import compile_design
from npubench.npu import bd, cdo, channels, parameters, pdi, txn, xclbin
from npubench.npu.access import BlockWrite, MaskWrite, Write
from npubench.npu.channels import Direction
from npubench.npu.device import Tile
from npubench.npu.dtypes import DType
from npubench.npu.kernels import Kernel
from npubench.npu.registers import Role, locate
from npubench.report.disassembly import disassemble
from npubench.simulator.binding import CopyBinding, MatmulBinding
from npubench.simulator.machine import Machine
from npubench.workloads.operations import Matmul, Pack

SMALL = {"grid": (2, 2), "tile": (8, 8, 8), "l2_k": 16}
DESIGNS = [
    (Matmul(32, 32, 32, DType.BF16, DType.F32), {"subsumption": False}),
    (Matmul(32, 32, 32, DType.BF16, DType.BF16), {"device": "npu4", "l2_m": 32}),
    (Matmul(32, 32, 32, DType.I8, DType.I32), {"device": "npu4", "pack_transpose": "source"}),
    (Matmul(32, 16, 32, DType.I32, DType.I32), {"subsumption": False, "chain_bds": True}),
    (Pack("pack", (32, 32), DType.I32, (8, 4), (0, 1)), {"columns": 2}),
]


@cache
def compiled(index):
    operation, keys = DESIGNS[index]
    return compile_design(
        operation, Options(**(SMALL | keys if isinstance(operation, Matmul) else keys))
    )


def near(chance, value, lowest, highest):
    """A value at an edge of the field, beside the old one, or anywhere."""
    flipped = value ^ 1 << chance.randrange(highest.bit_length())
    choices = lowest, highest, 0, 1, value - 1, value + 1, 2 * value, flipped, flipped
    return min(max(chance.choice([*choices, chance.randint(lowest, highest)]), lowest), highest)


def _field(chance, register, words):
    words = list(words)
    rare = ("compression", "order")  # refused before the engine sees them
    names = [name for name in register.fields if not any(word in name for word in rare)]
    field = register[chance.choice(names if chance.random() < 0.9 else list(register.fields))]
    value = near(chance, field.decode(words[field.word]), field.minimum, field.maximum)
    words[field.word] = words[field.word] & ~field.mask | field.encode(value, "")
    return tuple(words)


def _parameter_block(chance, words):
    data = np.array(words, np.uint32)
    view = data.view(chance.choice([np.uint8, np.uint8, np.uint16, np.uint32]))
    in_header = chance.random() < 0.6
    at = chance.randrange((28 if in_header else parameters.BLOCK_BYTES) // view.itemsize)
    view[at] = near(chance, int(view[at]), 0, int(np.iinfo(view.dtype).max))
    return tuple(data.tolist())


def _address(chance, address):
    col, row, word = 1 << 25, 1 << 20, 4
    step = chance.choice([col, 2 * col, 7 * col, row, word, 2 * word, 4 * word, bd.PITCH, 1])
    return (address + chance.choice([step, -step])) % (1 << 32)


def _changed(chance, op):
    if isinstance(op, txn.Wait):
        (col, row), direction, number = op.channel
        values = [col, row, number, op.cols, op.rows]
        at = chance.randrange(len(values))
        values[at] = near(chance, values[at], 0, 255)
        direction = Direction(direction ^ (chance.random() < 0.2))
        return txn.Wait(channels.Channel(Tile(*values[:2]), direction, values[2]), *values[3:])
    if chance.random() < 0.15:
        return op._replace(address=_address(chance, op.address))
    if isinstance(op, txn.Patch):
        name, bits = chance.choice([("argument", 32), ("offset", 64), ("offset", 13)])
        return op._replace(**{name: near(chance, getattr(op, name), 0, (1 << bits) - 1)})
    at = locate(op.address)
    if isinstance(op, BlockWrite):
        if chance.random() < 0.05:
            return op._replace(data=(op.data * 3)[: near(chance, len(op.data), 0, 96)])
        if len(op.data) * 4 == parameters.BLOCK_BYTES:
            return op._replace(data=_parameter_block(chance, op.data))
        if at.role is Role.BD and len(op.data) == bd.LAYOUTS[at.tile.kind].words:
            return op._replace(data=_field(chance, bd.LAYOUTS[at.tile.kind], op.data))
        return op
    if at.role is Role.QUEUE:
        return op._replace(value=_field(chance, channels.QUEUE[at.tile.kind], [op.value])[0])
    if chance.random() < 0.1:
        kind = chance.choice([MaskWrite, MaskWrite, Write])
        return kind(*(op.address, op.value, chance.getrandbits(32))[: len(kind._fields)])
    bits = chance.choice([2, 5, 32])
    low = op.value & (1 << bits) - 1
    return op._replace(value=op.value - low + near(chance, low, 0, (1 << bits) - 1))


def _damage(chance, commands, others):
    blocks = [index for index, op in enumerate(commands) if isinstance(op, BlockWrite)]
    anywhere = chance.randrange(len(commands))
    at = chance.choice(blocks) if blocks and chance.random() < 0.5 else anywhere
    action = chance.random()
    if action < 0.8:
        for _ in range(chance.choice([1, 1, 2, 4])):
            commands[at] = _changed(chance, commands[at])
    elif action < 0.85:
        del commands[at]
    elif action < 0.9:
        commands.insert(anywhere, commands.pop(at))
    elif action < 0.95:
        commands.insert(anywhere, commands[at])
    else:
        accesses = [op for op in others if isinstance(op, Write | MaskWrite | BlockWrite)]
        commands.insert(anywhere, chance.choice(accesses))


def _binding(chance, operation, design):
    if chance.random() < 0.1:
        return CopyBinding()
    tile, block = SMALL["tile"], design.block
    if chance.random() < 0.2:
        block = tuple(near(chance, size, 0, 16) for size in block)
    k = operation.k if chance.random() < 0.8 else near(chance, operation.k, 1, 1 << 28)
    return MatmulBinding(k, operation.dtype, operation.out_dtype, Kernel.SCALAR, tile, block)


def run_damaged(seed):
    """Disassembles, loads, times and launches. The seed decides the design and its damage."""
    chance = random.Random(seed)
    index = chance.randrange(len(DESIGNS))
    design, binding = compiled(index), None
    partition = xclbin.decode(design.xclbin)
    static = cdo.decode(pdi.unwrap(partition.pdi))
    header, control = txn.decode(design.insts)
    whole = {*static, *control}
    if design.block and chance.random() < 0.3:
        static = [command for command in static if locate(command.address).role is not Role.MEMORY]
        binding = _binding(chance, DESIGNS[index][0], design)
    for _ in range(chance.choice([1, 1, 1, 2, 3])):
        _damage(chance, *chance.choice([(static, control), (static, control), (control, static)]))
    if chance.random() < 0.05:
        partition = partition._replace(columns=near(chance, 2, 0, 255))
    if chance.random() < 0.03:
        header = header._replace(generation=chance.choice([0, 3, 4]))
    for operation in {*static, *control} - whole:
        assert disassemble(operation)

    container = xclbin.encode(partition._replace(pdi=pdi.wrap(cdo.encode(static))))
    jitter = chance.choice([None, seed])
    machine = Machine(container, txn.encode(header, control), jitter=jitter, binding=binding)
    sizes = [storage.nbytes for storage in design.buffers]
    if chance.random() < 0.3:
        machine.time(sizes, timeline=True)
    buffers = [np.frombuffer(bytearray(chance.randbytes(size)), np.uint8) for size in sizes]
    machine.launch(buffers)
    return machine.launch(buffers)
