"""Opens a compiled design for editing, and judges it as a sweep would."""

from functools import cache

from npubench.compiler.options import Options
from npubench.compiler.pipeline import compile_design
from npubench.npu import bd, cdo, parameters, pdi, txn, xclbin
from npubench.npu.access import BlockWrite
from npubench.npu.device import Tile
from npubench.npu.dtypes import DType
from npubench.npu.registers import locate
from npubench.simulator.machine import Machine
from npubench.workloads.check import Arithmetic, check, poison
from npubench.workloads.operations import Matmul
from npubench.workloads.trials import make_trials
from npubench.workloads.workload import from_operation

SHIM, MEM, CORE = Tile(0, 0), Tile(0, 1), Tile(1, 3)
MATMUL = Matmul(128, 128, 128, DType.BF16, DType.F32)
KEYS = {"grid": (2, 2), "tile": (32, 32, 32), "l2_k": 64, "subsumption": False}


@cache
def trials(operation):
    return make_trials(from_operation(operation), seed=1)


class Opened:
    def __init__(self, operation=MATMUL, **keys):
        self.operation = operation
        self.design = compile_design(operation, Options(**(KEYS | keys)))
        self.partition = xclbin.decode(self.design.xclbin)
        self.static = cdo.decode(pdi.unwrap(self.partition.pdi))
        self.header, control = txn.decode(self.design.insts)
        self.control = list(control)

    def change_bd(self, commands, tile, change):
        """Changes the first BD that these commands write to the tile."""
        index = positions(commands, tile, "BD", BlockWrite)[0]
        fields = bd.decode(tile.kind, commands[index].data)
        changed = fields._replace(**change(fields))
        commands[index] = commands[index]._replace(data=bd.encode(tile.kind, changed))

    def change_parameters(self, change):
        (index,) = positions(self.static, CORE, "MEMORY")
        block = parameters.encode(change(parameters.decode(self.static[index].data)))
        self.static[index] = self.static[index]._replace(data=block)

    def mismatches(self):
        """The verdict on each launch that is wrong. A fault raises `SimulationError`."""
        partition = self.partition._replace(pdi=pdi.wrap(cdo.encode(self.static)))
        machine = Machine(xclbin.encode(partition), txn.encode(self.header, self.control))
        arithmetic = Arithmetic(k_tile=32, output_tile=(32, 32))
        storage, verdicts = self.design.buffers, []
        for trial in trials(self.operation):
            operands = zip(storage, (*trial.inputs, poison(trial)), strict=True)
            buffers = [layout.to_buffer(operand) for layout, operand in operands]
            machine.launch(buffers)
            verdicts.append(check(trial, storage[-1].from_buffer(buffers[-1]), arithmetic))
        return [verdict for verdict in verdicts if not verdict.ok]


def positions(commands, tile, role, kind=object):
    """Where the commands touch one kind of register of a tile."""
    return [
        index
        for index, command in enumerate(commands)
        if isinstance(command, kind)
        and not isinstance(command, txn.Wait)
        and (locate(command.address).tile, locate(command.address).role.name) == (tile, role)
    ]
