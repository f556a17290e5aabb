"""Holds a rehearsal to numpy, and says what the core is then known to do."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from npubench.npu.device import Tile
from npubench.npu.dtypes import DType
from npubench.simulator.engine.state import OUTPUT
from npubench.simulator.errors import CannotRunError, NotSampledError
from npubench.simulator.load.arithmetic import Bytes, multiply
from npubench.simulator.load.behaviours import MatmulCore, Pace, SampledCore
from npubench.simulator.load.programs import fault_of
from npubench.simulator.processor.core import CoreFault
from npubench.simulator.sampling.layouts import likely_layouts
from npubench.simulator.sampling.rehearsal import Product, Rehearsal, Stage

_PROBES = 17  # pairs of input tiles; a prime, so that they keep step with no ring
_THOROUGH_BUNDLES = 1 << 20  # the first tile runs in full, unless its kernel is very slow
# How far the code may be from numpy, as a share of the sum of the products' magnitudes.
_F32_ERROR, _BLOCK_FLOAT_ERROR = 2.0**-22, 2.0**-5
_BF16_ERROR = 1.5 * 2.0**-7  # of each stored sum: the code may truncate where numpy rounds
_F32_WHOLE, _BF16_WHOLE, _BLOCK_FLOAT_WHOLE = 1 << 24, 256, 127  # each holds all up to these
_ORDINARY = 2.0**60  # products of floats within this factor of 1 neither overflow nor vanish
_NO_PRODUCT = "what it computes is not the product of its input tiles"
_EXTREME = "numpy cannot stand in for it on inputs that are NaN, infinite, huge or tiny"


class Sample:
    """The cores of one stage, of which `tile` is the first. `guess` has the types and the tile.

    Random inputs on which all arithmetic is exact tell the layout, the trips and the cycles.
    """

    def __init__(self, tile: Tile, stage: Stage, guess: MatmulCore, thorough: bool = True):
        self.tile, self._stage = tile, stage
        self.wants_inputs = True
        in_full = _THOROUGH_BUNDLES * (thorough and guess.repeats <= 1)  # or bf16 sums might round
        rehearsal = Rehearsal(stage, _probes(guess), guess.trips, guess.repeats, in_full)
        self._rehearsal = rehearsal
        self._products = rehearsal.products()
        with self._blamed():
            lap = list(islice(self._products, len(stage.operands[OUTPUT].addresses)))
            core = _identify(replace(guess, trips=lap[0].trips), lap[0])
            self.behaviour = SampledCore(**vars(core), counted=_pace(lap, rehearsal))
            calls = core.repeats - lap[0].left_out
            self.kernel_cycles = min(lap[0].kernel_bundles) // calls if calls else 0
            for product in lap:
                self._check(product, exact=True)
        self._lap = self._verified = len(lap)

    def verify(self, before: int, outputs: int) -> None:
        """Follows the code through a launch, which takes its count of output tiles to `outputs`."""
        with self._blamed():
            while self._verified < outputs and not self._rehearsal.is_repeating:
                self._check(next(self._products), exact=True)
                self._verified += 1
            if any(before < count < outputs for count in self._rehearsal.gated_at):
                raise NotSampledError("it waits for the next launch before this one is done")

    def try_on(self, a: Bytes, b: Bytes) -> None:
        """Runs each distinct call on these input tiles, which a launch gave the core."""
        trips = len(a) // self._stage.sizes[0]
        inputs = zip(a.reshape(trips, -1), b.reshape(trips, -1), strict=True)
        tiles = [(x.tobytes(), y.tobytes()) for x, y in inputs]
        rehearsal = Rehearsal(self._stage, tiles, self.behaviour.trips, self.behaviour.repeats)
        dtype = self.behaviour.dtype
        is_extreme = dtype.is_float and any(_has_extremes(each, dtype) for each in (a, b))
        with self._blamed():
            for product in islice(rehearsal.products(), self._lap):
                self._check(product, not dtype.is_float, _EXTREME if is_extreme else _NO_PRODUCT)
        # Floats that need rounding may come only in a later launch.
        self.wants_inputs = dtype.is_float

    def _check(self, product: Product, exact: bool, cause: str = _NO_PRODUCT) -> None:
        if product.trips != self.behaviour.trips:
            raise NotSampledError("its output tiles take different numbers of trips")
        if not _agrees(self.behaviour, product, exact):
            raise NotSampledError(cause)

    @contextmanager
    def _blamed(self) -> Iterator[None]:
        """A fault here may come from the rehearsal's own set-up, so only execution reports one."""
        try:
            yield
        except CoreFault as fault:
            error = fault_of(self.tile, fault)
            raise error if isinstance(error, CannotRunError) else NotSampledError(error) from None
        except NotSampledError as error:
            raise NotSampledError(f"{self.tile}: {error}") from None


def _probes(core: MatmulCore) -> list[tuple[bytes, bytes]]:
    rng = np.random.default_rng(0)

    def draw(size: int) -> bytes:
        if not core.dtype.is_float:
            return rng.bytes(size)
        # Their sums stay far below 256, up to which even bf16 holds every whole number.
        values = np.array([-1, 0, 0, 1], core.dtype.numpy)
        return values.take(rng.integers(0, len(values), size // core.dtype.bytes)).tobytes()

    a_bytes, b_bytes, _ = core.operand_bytes
    return [(draw(a_bytes), draw(b_bytes)) for _ in range(_PROBES)]


def _identify(guess: MatmulCore, product: Product) -> MatmulCore:
    if _agrees(guess, product, exact=True):
        return guess
    for core in likely_layouts(guess, *_arrays(product)):
        if _agrees(core, product, exact=True):
            return core
    raise NotSampledError(_NO_PRODUCT)


def _pace(lap: Sequence[Product], rehearsal: Rehearsal) -> Pace:
    """The mean over one lap of the output's ring."""
    trips, bundles = sum(p.trips for p in lap), sum(p.bundles for p in lap)
    in_trips = sum(product.trip_bundles for product in lap)
    return Pace(
        trip=in_trips / trips,
        output=(bundles - in_trips) / len(lap),
        conflicts=rehearsal.stalls() / trips,
        bank_rates=tuple((rehearsal.bank_accesses() / bundles).tolist()),
    )


def _arrays(product: Product) -> tuple[Bytes, Bytes, Bytes]:
    parts = b"".join(product.a), b"".join(product.b), product.c
    a, b, c = (np.frombuffer(part, np.uint8) for part in parts)
    return a, b, c


@np.errstate(all="ignore")
def _agrees(core: MatmulCore, product: Product, exact: bool) -> bool:
    a, b, c = _arrays(product)
    if not len(a):
        return not c.any()
    core = replace(core, repeats=core.repeats - product.left_out)
    actual, expected = (x.view(core.out_dtype.numpy) for x in (c, multiply(core, a, b)))
    if exact:
        return bool(np.array_equal(actual, expected))
    distance = np.abs(actual.astype(np.float32) - expected.astype(np.float32))
    return bool((distance <= _allowed_error(core, product)).all())


def _allowed_error(core: MatmulCore, product: Product) -> NDArray[np.float32]:
    """For each element of C. It is 0 where nothing needs rounding, as in a first launch."""
    a, b, _ = _arrays(product)
    in_f32 = replace(core, out_dtype=DType.F32)
    scale = multiply(in_f32, _magnitudes(a, core.dtype), _magnitudes(b, core.dtype)).view("f4")
    terms = len(product.a) * core.repeats * core.tile[2]
    error = scale * (_F32_ERROR * terms + _BLOCK_FLOAT_ERROR * core.kernel.is_block_float)
    is_exact = (scale <= _F32_WHOLE) & all(_is_whole(tiles, core.dtype) for tiles in (a, b))
    if core.out_dtype is DType.BF16:
        total = np.zeros_like(scale)
        for tiles in zip(product.a, product.b, strict=True):
            left, right = (np.frombuffer(tile, np.uint8) for tile in tiles)
            before, total = total, total + multiply(in_f32, left, right).view("f4")
            error += _BF16_ERROR * (core.repeats * abs(total) + (core.repeats - 1) * abs(before))
            is_exact &= abs(total) <= _BF16_WHOLE
    return np.where(is_exact, np.float32(0), error)


def _is_whole(tiles: Bytes, dtype: DType) -> bool:
    values = tiles.view(dtype.numpy).astype(np.float32)
    return bool((values == np.rint(values).clip(-_BLOCK_FLOAT_WHOLE, _BLOCK_FLOAT_WHOLE)).all())


def _has_extremes(tiles: Bytes, dtype: DType) -> bool:
    sizes = np.abs(tiles.view(dtype.numpy).astype(np.float32))
    return not ((sizes == 0) | (sizes > 1 / _ORDINARY) & (sizes < _ORDINARY)).all()


def _magnitudes(tiles: Bytes, dtype: DType) -> Bytes:
    magnitudes: NDArray[np.uint8] = np.abs(tiles.view(dtype.numpy)).view(np.uint8)
    return magnitudes
