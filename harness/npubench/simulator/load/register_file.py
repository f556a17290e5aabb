"""Plays register accesses, and writes down what they make the array do.

Registers change in program order whatever the timing, so this needs no clock. A task's BDs are
read when it is pushed; that is exact, because rewriting one before the task ends is an error.
"""

import struct
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import accumulate

from npubench.npu import bd, channels, core, txn
from npubench.npu.access import BlockWrite, MaskPoll, MaskWrite, Write
from npubench.npu.bd import Bd
from npubench.npu.cdo import Command
from npubench.npu.channels import Channel, Direction
from npubench.npu.device import RESOURCES, WORD, Device, Kind, Tile
from npubench.npu.errors import FieldError
from npubench.npu.extents import reach
from npubench.npu.locks import VALUE
from npubench.npu.registers import Location, Role, locate
from npubench.simulator.engine.state import NONE, Step, channel_id, lock_id, memory_start
from npubench.simulator.errors import SimulationError, UnmodelledError
from npubench.simulator.load.bd_rules import (
    memory_words,
    on_chip_address,
    port_ring,
    restate,
)
from npubench.simulator.load.routes import Switches, has_tile
from npubench.simulator.load.script import Cost, Script, allowed_work

_STATIC = {
    Role.MASTER: "a stream switch",
    Role.SLAVE: "a stream switch",
    Role.SLOT: "a stream switch",
    Role.SHIM_MUX: "a shim multiplexer",
    Role.CORE_CONTROL: "a core's control register",
    Role.CASCADE: "the direction of a cascade",
    Role.PROGRAM: "program memory",
    Role.PAD_VALUE: "a padding value",
}
_FOR_EVER = 1 << 30  # executions of a BD in a ring

Slot = tuple[Tile, int]


class RegisterFile:
    """The register file of a loaded design. `configuration` is the script of its CDO."""

    def __init__(self, device: Device, columns: int, commands: Iterable[Command]):
        self.device = replace(device, columns=columns)  # a BD cannot reach beyond the partition
        self.registers: dict[int, int] = {}
        self.memory: dict[int, int] = {}  # what the CDO stores, by word of the engine's memory
        self.pushes: dict[Channel, int] = {}
        self.rings: dict[Channel, range] = {}  # the descriptors of the CDO's endless tasks
        self._programs: dict[Tile, bytearray] = {}
        self.token_channels: dict[Channel, None] = {}  # that give tokens or are waited for
        self.untraced: dict[Channel, None] = {}  # whose tasks are left out
        self._bds: dict[Slot, tuple[int, ...]] = {}
        self._patches: dict[Slot, txn.Patch] = {}
        self._users: dict[Slot, dict[int, int]] = {}  # by channel, the last task to run a BD
        self._token_routes: dict[tuple[Channel, int], bool] = {}
        self._sizes: Sequence[int] = ()
        self._starts: Sequence[int] = ()
        self._loaded = False
        self._script = self.configuration = Script()
        for command in commands:
            self._access(command)
        self._loaded = True
        self.switches = Switches(self.registers, self.device)
        for port in self.switches.core_ports():
            index = len(self.configuration.descriptor_rows)
            self.configuration.descriptor_rows.append(port_ring(self.device, port, index))
            self.configuration.add_step(Step.PUSH, channel_id(port), index, runs=1)
            self.pushes[port], self.rings[port] = 1, range(index, index + 1)

    def program(self, tile: Tile) -> bytes:
        """What the CDO puts in a core's program memory, up to the last word that it writes."""
        return bytes(self._programs.get(tile, b""))

    def launch(self, operations: Iterable[txn.Instruction], sizes: Sequence[int]) -> Script:
        """The script of one launch on buffers of these sizes in bytes."""
        self._sizes, self._starts = sizes, host_starts(sizes)
        rings = list(self.configuration.descriptor_rows)
        script = self._script = Script(rings, allowed_work=allowed_work(sizes))
        for operation in operations:
            if isinstance(operation, txn.Patch):
                script.cost_rows.append((Cost.PATCH, 1))
                self._patch(operation)
            elif isinstance(operation, txn.Wait):
                self._wait(operation)
            elif isinstance(operation, MaskPoll):
                raise UnmodelledError("the control code polls a register, which is not modelled")
            elif not isinstance(operation, txn.Other):
                script.cost_rows.append(_cost(operation))
                self._access(operation)
            elif operation.opcode in (txn.Opcode.NOOP, txn.Opcode.PREEMPT):
                script.cost_rows.append((Cost.WRITE, 0))
            else:
                raise UnmodelledError(f"TXN operation {operation.opcode.name} is not modelled")
        script.add_step(Step.END, NONE, 0)
        return script

    def _locate(self, address: int) -> Location:
        at = locate(address)
        if not has_tile(self.device, at.tile):
            raise SimulationError(
                f"{at.tile} is outside the partition of {self.device.columns} columns"
            )
        if at.role is Role.MEMORY and at.number >= memory_words(self.device, at.tile):
            raise SimulationError(f"{at.tile}: address {at.number * WORD:#x} is out of range")
        return at

    def _access(self, access: Command) -> None:
        if isinstance(access, Write):
            self._write(access.address, access.value)
        elif isinstance(access, MaskWrite):
            if access.mask or access.value:
                self._mask_write(*access)
        else:
            tile, role, number, word = self._locate(access.address)
            if role is Role.BD and word == 0 and len(access.data) == bd.LAYOUTS[tile.kind].words:
                self._write_bd((tile, number), access.data, replaces_address=True)
                return
            if role is Role.PROGRAM and not self._loaded:
                if (end := (number + len(access.data)) * WORD) > core.PROGRAM_BYTES:
                    raise SimulationError(
                        f"{tile}: its program takes {end:,} bytes, "
                        f"and a core holds {core.PROGRAM_BYTES:,}"
                    )
                self._write_program(tile, number, access.data)
                return
            for index, value in enumerate(access.data):
                self._write(access.address + WORD * index, value)

    def _mask_write(self, address: int, value: int, mask: int) -> None:
        tile, role, number, word = self._locate(address)
        if role is Role.MEMORY and self._loaded:
            self._script.add_step(Step.STORE, memory_start(tile) + number, value, runs=~mask)
            return
        if role is Role.LOCK and self._loaded and VALUE.mask & ~mask:
            raise UnmodelledError(f"{tile}: a write to some bits of a lock is not modelled")
        if role is Role.BD:
            old = self._bd_words((tile, number))[word]
        elif role is Role.MEMORY:
            old = self.memory.get(memory_start(tile) + number, 0)
        else:
            at_power_up = core.CONTROL_AT_POWER_UP * (role is Role.CORE_CONTROL)
            old = self.registers.get(address, at_power_up)
        self._write(address, old & ~mask | value)

    def _write(self, address: int, value: int) -> None:
        tile, role, number, part = at = self._locate(address)
        if role is Role.QUEUE:
            self._push(at.channel, **channels.QUEUE[tile.kind].decode(value))
        elif role is Role.BD:
            words = self._bd_words((tile, number))
            words = (*words[:part], value, *words[part + 1 :])
            self._write_bd((tile, number), words, replaces_address=part == bd.ADDRESS_WORD)
        elif role is Role.PAD_VALUE and not self.device.has_pad_value:
            raise SimulationError(f"{tile}: {self.device.name} pads only with zeros")
        elif role is Role.UNKNOWN:
            raise UnmodelledError(f"{tile}: the register at offset {number:#x} is not modelled")
        elif role in _STATIC and self._loaded:
            raise UnmodelledError(
                f"{tile}: control code that writes {_STATIC[role]} is not modelled"
            )
        elif role is Role.MEMORY and self._loaded:
            self._script.add_step(Step.STORE, memory_start(tile) + number, value)
        elif role is Role.LOCK and self._loaded:
            self._script.add_step(Step.SET_LOCK, lock_id(tile, number), VALUE.decode(value))
        elif role is Role.MEMORY:
            self.memory[memory_start(tile) + number] = value
        elif role is Role.PROGRAM:
            self._write_program(tile, number, (value,))
        else:
            self.registers[address] = value
            if role is Role.CHANNEL_CONTROL and at.channel in self.pushes:
                self._check_control(at.channel, f"{at.channel}", is_changing=self._loaded)

    def _write_program(self, tile: Tile, start: int, words: Sequence[int]) -> None:
        code = self._programs[tile] = self._programs.get(tile, bytearray()).ljust(
            start * WORD, b"\0"
        )
        code[start * WORD : (start + len(words)) * WORD] = struct.pack(f"<{len(words)}I", *words)

    def _bd_words(self, slot: Slot) -> tuple[int, ...]:
        return self._bds.get(slot) or (0,) * bd.LAYOUTS[slot[0].kind].words

    def _write_bd(self, slot: Slot, words: tuple[int, ...], replaces_address: bool) -> None:
        for channel, task in self._users.pop(slot, {}).items():
            self._script.add_step(Step.REWRITE, channel, task, runs=slot[1])
        self._bds[slot] = words
        if replaces_address:
            self._patches.pop(slot, None)

    def _patch(self, patch: txn.Patch) -> None:
        tile, role, number, word = self._locate(patch.address)
        if (tile.kind, role, word) != (Kind.SHIM, Role.BD, bd.ADDRESS_WORD):
            raise SimulationError(
                f"a patch names {patch.address:#x}, which is no shim BD's address"
            )
        self._write_bd((tile, number), self._bd_words((tile, number)), replaces_address=True)
        self._patches[tile, number] = patch

    def _wait(self, wait: txn.Wait) -> None:
        self._script.cost_rows.append((Cost.WAIT, wait.cols * wait.rows))
        if not (wait.cols and wait.rows):
            raise SimulationError(f"a wait for {wait.channel} covers no tile")
        for channel in wait.channels:
            on_array = has_tile(self.device, channel.tile)
            if not on_array or channel.number >= RESOURCES[channel.tile.kind].channels:
                raise SimulationError(f"a wait names {channel}, which does not exist")
            if channel in self.untraced:
                raise UnmodelledError(f"a wait for {channel}, which takes trace, is not modelled")
            if channel.tile.kind is not Kind.SHIM and channel not in self.token_channels:
                raise SimulationError(
                    f"a wait names {channel}, from which no token is routed to its shim's south0"
                )
            self._script.add_step(Step.WAIT, channel_id(channel), 0)

    def _check_control(self, channel: Channel, where: str, is_changing: bool = False) -> int:
        """Gives the controller id."""
        value = self.registers.get(channel.control_address, 0)
        if not value:
            return 0
        fields = channels.CONTROL[channel.tile.kind].decode(value)
        controller_id = fields.pop("controller_id")
        if fields.pop("reset", 0):
            if is_changing:
                raise UnmodelledError(f"{where}: control code that resets it is not modelled")
            raise SimulationError(f"{where}: the channel is in reset")
        for name in (name for name, is_set in fields.items() if is_set):
            raise UnmodelledError(f"{where}: channel mode {name} is not modelled")
        return controller_id

    def _push(self, channel: Channel, token: int, runs: int, **first: int) -> None:
        where = f"{channel}, BD {first['bd']}"
        if self._loaded and channel in self.switches.trace_sinks:
            self.untraced[channel] = None
            return
        controller_id = self._check_control(channel, where)
        token = token and self._routes_token(channel, controller_id, where)
        task = self.pushes[channel] = self.pushes.get(channel, 0) + 1
        chain, loops_to = self._chain(channel, first["bd"])
        rows = self._script.descriptor_rows
        start = len(rows)
        if loops_to is not None:
            if channel.tile.kind is Kind.SHIM:
                raise UnmodelledError(f"{where}: an endless chain in a shim is not modelled")
            if not self._loaded:  # a task behind an endless one never starts
                self.rings.setdefault(channel, range(start + loops_to, start + len(chain)))
        executions = runs if loops_to is None else _FOR_EVER
        last_follows = NONE if loops_to is None else start + loops_to
        for index, (bd_id, fields) in enumerate(chain.items(), start=1):
            descriptor = restate(self.device, channel, bd_id, fields)
            address = self._address(channel, bd_id, fields, executions)
            following = start + index if index < len(chain) else last_follows
            if descriptor.padded:
                descriptor = descriptor._replace(pad_value=self._pad_value(channel))
            rows.append(descriptor._replace(address=address, following=following))
            self._users.setdefault((channel.tile, bd_id), {})[descriptor.channel] = task
            if runs % fields.iteration_wrap:
                self._advance_iteration((channel.tile, bd_id), fields, runs)
        self._script.add_step(Step.PUSH, channel_id(channel), start, runs, token)

    def _pad_value(self, channel: Channel) -> int:
        address = channel.tile.address(channels.PAD_VALUE_BASE + WORD * channel.number)
        return self.registers.get(address, 0)

    def _routes_token(self, channel: Channel, controller_id: int, where: str) -> bool:
        """Compilers ask for tokens that they give no route, but never from a shim."""
        if not self._loaded:
            raise UnmodelledError(f"{where}: a token from a task of the CDO is not modelled")
        key = channel, controller_id
        if key not in self._token_routes:
            self._token_routes[key] = self.switches.routes_tokens(channel.tile, controller_id)
        if self._token_routes[key]:
            self.token_channels[channel] = None
        elif channel.tile.kind is Kind.SHIM:
            raise SimulationError(f"{where}: its token has no route from ctrl0 to south0")
        return self._token_routes[key]

    def _chain(self, channel: Channel, bd_id: int) -> tuple[dict[int, Bd], int | None]:
        """A task's BDs in order, and the position that the last one leads back to, if any."""
        chain: dict[int, Bd] = {}
        while bd_id not in chain:
            try:
                channels.check_bd(channel, bd_id)
            except FieldError as error:
                raise SimulationError(error) from None
            fields = bd.decode(channel.tile.kind, self._bd_words((channel.tile, bd_id)))
            chain[bd_id] = fields
            if not fields.use_next:
                return chain, None
            bd_id = fields.next_bd
        return chain, list(chain).index(bd_id)

    def _address(self, channel: Channel, bd_id: int, fields: Bd, executions: int) -> int:
        words = reach(fields, executions)
        if not words:
            return 0
        if channel.tile.kind is not Kind.SHIM:
            return on_chip_address(self.device, channel, bd_id, fields, words)
        patch = self._patches.get((channel.tile, bd_id))
        if patch is None:
            raise SimulationError(f"{channel}, BD {bd_id}: no patch has given it an address")
        argument, offset = patch.argument, patch.start
        size = self._sizes[argument] if argument < len(self._sizes) else 0
        if offset % WORD or offset + words * WORD > size:
            raise SimulationError(
                f"{channel}, BD {bd_id}: bytes {offset} to {offset + words * WORD} of argument "
                f"{argument} are {'not whole words' if offset % WORD else 'out of bounds'}; "
                f"it has {size}"
            )
        if channel.direction is Direction.MM2S:
            self._script.words_read += fields.length * executions
        else:
            self._script.words_written += fields.length * executions
            self._script.outputs.add(argument)
        return self._starts[argument] + offset // WORD

    def _advance_iteration(self, slot: Slot, fields: Bd, runs: int) -> None:
        """The counter lives in the BD, so the next task to run it goes on from there."""
        field = bd.LAYOUTS[slot[0].kind]["iteration_current"]
        current = (fields.iteration_current + runs) % fields.iteration_wrap
        words = list(self._bds[slot])
        words[field.word] = words[field.word] & ~field.mask | field.encode(current, "iteration")
        self._bds[slot] = tuple(words)


def host_starts(sizes: Sequence[int]) -> list[int]:
    """The word at which each argument starts in the engine's host memory, and then its end."""
    return [0, *accumulate(-(-size // WORD) for size in sizes)]


def _cost(access: Command) -> tuple[Cost, int]:
    if isinstance(access, BlockWrite):
        return Cost.BLOCK_WORD, len(access.data)
    if isinstance(access, MaskWrite):
        return Cost.MASK_WRITE, 1
    return Cost.PUSH if locate(access.address).role is Role.QUEUE else Cost.WRITE, 1
