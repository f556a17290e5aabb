"""Deals the blocks of one dimension to a line of workers."""

from npubench.compiler.errors import IllegalError


def deal(extent: int, workers: int, block: int) -> list[range]:
    """Where each worker's blocks start, round by round.

    Workers share blocks if there are too few, which suits a broadcast input only.
    """
    unit = min(workers * block, extent)
    if extent % unit or unit % block or workers * block % unit:
        raise IllegalError(
            f"{extent} cannot be dealt evenly to {workers} workers in blocks of {block}"
        )
    return [range(worker * block % extent, extent, unit) for worker in range(workers)]


def tiles_by_core(distribution: str, cores: int, rounds: int) -> list[range]:
    """The tiles of an L2 block that each core of a row or column owns, one a round."""
    if distribution == "round_robin":
        return deal(cores * rounds, cores, block=1)
    return [range(own.start, own.start + rounds) for own in deal(cores * rounds, cores, rounds)]
