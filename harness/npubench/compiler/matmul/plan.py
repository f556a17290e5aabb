"""A matmul with every key decided, and what follows from that."""

from dataclasses import dataclass, replace
from functools import cached_property

from npubench.compiler.options import Options
from npubench.npu.kernels import Kernel, block_shape, default_kernel
from npubench.workloads.operations import Matmul
from npubench.workloads.storage import Storage


@dataclass(frozen=True)
class MatmulPlan:
    matmul: Matmul
    asked: Options
    grid: tuple[int, int]  # of one group
    tile: tuple[int, int, int]
    rounds: tuple[int, int]  # tiles that a core computes in one L2 block, along M and along N
    fill_tiles: int  # along K, for an operand that is not kept whole in L2
    depth_ab: int
    depth_c: int

    @property
    def groups(self) -> int:
        """Side by side, each with an equal share of the batch."""
        return self.asked.batch_groups or 1

    @property
    def block(self) -> tuple[int, int, int]:
        return block_shape(self.asked.device, self.matmul.dtype)

    @property
    def kernel(self) -> Kernel:
        return self.asked.kernel or default_kernel(self.asked.device, self.matmul.dtype)

    @cached_property
    def l2_block(self) -> tuple[int, int, int]:
        (rows, columns), (m, n, k) = self.grid, self.tile
        return rows * m * self.rounds[0], columns * n * self.rounds[1], k * self.fill_tiles

    @property
    def kept(self) -> tuple[bool, bool]:
        """Whether a later round uses A, and B, again. It is then fetched once, with all of K."""
        return self.rounds[1] > 1, self.rounds[0] > 1

    @property
    def fills(self) -> tuple[tuple[int, int], tuple[int, int]]:
        """The tiles in one L2 fill of A, and of B: so many rounds, by so many along K."""
        (keep_a, keep_b), streamed = self.kept, (1, self.fill_tiles)
        trips = round_up(self.matmul.k, self.l2_block[2]) // self.tile[2]
        return (1, trips) if keep_a else streamed, (self.rounds[1], trips) if keep_b else streamed

    @cached_property
    def padded(self) -> Matmul:
        sizes = zip(self.matmul.shape[-3:], self.l2_block, strict=True)
        m, n, k = (round_up(size, block) for size, block in sizes)
        batch = self.matmul.batch and round_up(self.matmul.batch, self.groups)
        return replace(self.matmul, m=m, n=n, k=k, batch=batch)

    @property
    def options(self) -> Options:
        l2_m, l2_n, l2_k = self.l2_block
        return replace(
            self.asked,
            grid=(self.grid[0], self.grid[1] * self.groups),
            batch_groups=self.groups,
            tile=self.tile,
            l2_m=l2_m,
            l2_n=l2_n,
            l2_k=l2_k,
            a_layout=self.asked.a_layout or ("col" if self.matmul.a_transposed else "row"),
            b_layout=self.asked.b_layout or ("col" if self.matmul.b_transposed else "row"),
            depth_ab=self.depth_ab,
            depth_c=self.depth_c,
            kernel=self.kernel,
        )

    @cached_property
    def storage(self) -> tuple[Storage, ...]:
        layouts = self.asked.a_layout, self.asked.b_layout, self.asked.c_layout
        return self.matmul.storage(self.padded, self.tile, layouts)


def useful_groups(batch: int, columns: int) -> list[int]:
    """Those that divide the batch, and beyond them those whose padding buys a smaller share."""
    dividing = [groups for groups in range(1, columns + 1) if batch % groups == 0]
    beyond = range(dividing[-1] + 1, columns + 1)
    return dividing + [groups for groups in beyond if batch // -groups != batch // (1 - groups)]


def round_up(size: int, unit: int) -> int:
    return size + -size % unit
