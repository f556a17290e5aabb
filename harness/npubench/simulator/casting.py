"""Decides how the cores of a design are simulated: sampled, executed or assumed."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from operator import mod

from npubench.npu.device import Tile
from npubench.npu.kernels import Kernel
from npubench.simulator.binding import (
    Binding,
    MatmulBinding,
    assume_cores,
    check_operands,
    has_parameter_block,
    matmul_operands,
    parameter_block,
    started_cores,
)
from npubench.simulator.engine.state import core_index
from npubench.simulator.errors import (
    CannotRunError,
    NotSampledError,
    SimulationError,
    UnboundError,
)
from npubench.simulator.load.array import Array
from npubench.simulator.load.behaviours import Cores, MatmulCore
from npubench.simulator.load.programs import program_of, traits_of
from npubench.simulator.load.register_file import RegisterFile
from npubench.simulator.load.script import Script
from npubench.simulator.processor.program import Program
from npubench.simulator.sampling.layouts import tile_of
from npubench.simulator.sampling.rehearsal import Stage
from npubench.simulator.sampling.sample import Sample
from npubench.simulator.sampling.settings import settings_of
from npubench.status import CoreCheck
from npubench.text import spell_shape


@dataclass(frozen=True)
class Cast:
    """Each core either follows a behaviour or runs its program."""

    check: CoreCheck | None = None
    behaviours: Cores = field(default_factory=dict)
    programs: Mapping[Tile, Program] = field(default_factory=dict)
    samples: Mapping[Tile, Sample] = field(default_factory=dict)  # several cores may share one
    is_matmul: bool = False
    kernel_cycles: int | None = None
    notes: tuple[str, ...] = ()

    @property
    def tiles(self) -> list[Tile]:
        return [*self.behaviours, *self.programs]

    def watch(self, array: Array) -> None:
        """Has the array keep what `confirm` and `kernel_cycles_in` need of the next launch."""
        wanting = (sample for sample in self.samples.values() if sample.wants_inputs)
        array.first_inputs = {sample.tile: None for sample in wanting}
        if self.is_matmul and self.kernel_cycles is None:
            for core in array.running.values():
                core.time_kernel()

    def confirm(self, array: Array) -> None:
        """Raises NotSampledError unless the code would have done all that numpy has for it."""
        outputs = array.state["cores"]["outputs"]
        for tile, sample in self.samples.items():
            sample.verify(array.outputs_at_launch[tile], int(outputs[core_index(tile)]))
            if inputs := array.first_inputs.get(tile):
                sample.try_on(*inputs)

    def kernel_cycles_in(self, array: Array) -> int | None:
        if self.kernel_cycles is not None or not self.is_matmul:
            return self.kernel_cycles
        counted = (core.time_kernel().cycles for core in array.running.values())
        return max(filter(None, counted), default=None)


@lru_cache(maxsize=64)  # designs that differ in their DMA alone share it
def _counted(tile: Tile, stage: Stage, guess: MatmulCore) -> Sample:
    return Sample(tile, stage, guess, thorough=False)


class Casting:
    """Offers the best cast that has not been ruled out."""

    def __init__(self, binding: Binding | None, execute: bool, only_counts: bool = False):
        self._binding, self._execute, self._only_counts = binding, execute, only_counts
        self._not_sampled: NotSampledError | None = None
        self._cannot_run: CannotRunError | None = None
        self._cast: Cast | None = None

    @property
    def check(self) -> CoreCheck | None:
        return self._cast.check if self._cast else None

    def rule_out(self, reason: NotSampledError | CannotRunError) -> None:
        self._cast = None
        if isinstance(reason, NotSampledError):
            self._not_sampled = reason
        else:
            self._cannot_run = reason

    def cast(self, loaded: RegisterFile, script: Script) -> Cast:
        while self._cast is None:
            try:
                self._cast = self._best(loaded, script)
            except (NotSampledError, CannotRunError) as reason:
                self.rule_out(reason)
        return self._cast

    def _best(self, loaded: RegisterFile, script: Script) -> Cast:
        if not (tiles := started_cores(loaded)):
            return Cast()
        codes = {tile: code for tile in tiles if (code := loaded.program(tile))}
        is_ours = all(has_parameter_block(loaded, tile) for tile in tiles)
        block = parameter_block(loaded, tiles[0]) if self._cannot_run or not codes else None
        is_native = bool(is_ours and block and block.kernel.is_native)
        if self._cannot_run:
            if is_native:  # the simulator runs all that npubench writes
                raise SimulationError(f"a program of npubench's own is damaged: {self._cannot_run}")
            return self._assumed(loaded, f"its program cannot be run: {self._cannot_run}")
        if not codes:
            is_usual = is_ours and not is_native and not self._execute
            return self._assumed(loaded, None if is_usual else "its cores hold no program")
        programs = {tile: program_of(loaded.device, code) for tile, code in codes.items()}
        is_matmul = is_ours or isinstance(self._binding, MatmulBinding)
        executed = Cast(CoreCheck.EXECUTED, programs=programs, is_matmul=is_matmul)
        if empty := [tile for tile in tiles if tile not in codes]:
            raise SimulationError(f"{empty[0]}: the core is enabled, and alone has no program")
        if not is_matmul:
            return executed
        if self._execute:
            with suppress(NotSampledError, CannotRunError):  # so that both ways count alike
                cycles = self._sampled(loaded, script, {tiles[0]: programs[tiles[0]]}).kernel_cycles
                return replace(executed, kernel_cycles=cycles)
            return executed
        if self._not_sampled:
            note = f"executed in full, since it cannot be sampled: {self._not_sampled}"
            return replace(executed, notes=(note,))
        return self._sampled(loaded, script, programs)

    def _assumed(self, loaded: RegisterFile, reason: str | None) -> Cast:
        if self._execute:
            raise UnboundError(f"--execute-cores allows no assumed work, and {reason}")
        try:
            behaviours = assume_cores(loaded, self._binding)
        except UnboundError as error:
            raise UnboundError(f"{reason}; {error}") from None
        note = f"what the design computes is assumed, and not checked, since {reason}"
        return Cast(CoreCheck.ASSUMED, behaviours, notes=(note,) if reason else ())

    def _sampled(
        self, loaded: RegisterFile, script: Script, programs: Mapping[Tile, Program]
    ) -> Cast:
        distinct: dict[tuple[Stage, MatmulCore], Sample] = {}
        samples, settings = {}, settings_of(loaded, script, programs)
        for tile, program in programs.items():
            traits = traits_of(program)
            guess = self._guess(loaded, tile, traits.block_float)
            locks = {lock for operand in guess.operands for lock in operand[:2]}
            if any(gate.number in locks for gate in settings[tile].gates):
                raise NotSampledError(f"{tile}: the control code sets the locks of its buffers")
            place = loaded.device.absolute(tile) if traits.knows_its_place else None
            stage = Stage(program, place, settings[tile], guess.operands, guess.operand_bytes)
            if (stage, guess) not in distinct:
                distinct[stage, guess] = (_counted if self._only_counts else Sample)(
                    tile, stage, guess
                )
            samples[tile] = distinct[stage, guess]
        behaviours = {tile: sample.behaviour for tile, sample in samples.items()}
        return Cast(
            CoreCheck.ASSUMED if self._only_counts else CoreCheck.SAMPLED,
            behaviours,
            samples={} if self._only_counts else samples,
            is_matmul=True,
            kernel_cycles=max(sample.kernel_cycles for sample in distinct.values()) or None,
            notes=self._wrong_keys(next(iter(behaviours.values()))),
        )

    def _guess(self, loaded: RegisterFile, tile: Tile, block_float: bool | None) -> MatmulCore:
        """Its types, tile and buffers are right, or the core cannot be sampled."""
        try:
            core = parameter_block(loaded, tile) or self._from_bds(loaded, tile)
            if block_float not in (None, core.kernel.is_block_float):
                kernel = Kernel.IRON_PEANO_BFP16 if block_float else Kernel.IRON_PEANO
                core = replace(core, kernel=kernel)
            check_operands(tile, core, range(loaded.device.l1_bytes))
            return core.checked(tile)
        except SimulationError as error:
            raise NotSampledError(error) from None

    def _from_bds(self, loaded: RegisterFile, tile: Tile) -> MatmulCore:
        binding = self._binding
        assert isinstance(binding, MatmulBinding)
        operands, sizes = matmul_operands(loaded, tile)
        if sum(channel.tile == tile for channel in loaded.pushes) > len(operands):
            raise NotSampledError(f"{tile} moves more than A, B and C")
        try:
            shape = tile_of(sizes, binding.dtype, binding.out_dtype)
        except NotSampledError as error:
            raise NotSampledError(f"{tile}: {error}") from None
        if binding.block and not any(map(mod, shape, binding.block)):
            return binding.core(shape, binding.block, operands)
        return binding.core(shape, (1, 1, 1), operands)

    def _wrong_keys(self, core: MatmulCore) -> tuple[str, ...]:
        if not isinstance(binding := self._binding, MatmulBinding):
            return ()
        if binding.tile in (None, core.tile) and binding.block in (None, core.block):
            return ()
        return (
            f"warning: the keys tile and block are passed over, since the code works on a tile of "
            f"{spell_shape(core.tile)} in blocks of {spell_shape(core.block)}",
        )
