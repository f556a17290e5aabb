"""The least time that a device could take for an operation."""

from math import prod

from npubench.npu.device import Device
from npubench.simulator.profile import Profile
from npubench.workloads.operations import Computation


def least_us(operation: Computation, device: Device, profile: Profile) -> float:
    """Every byte crosses once at DRAM's full rate, or every core multiplies a block each cycle."""
    dram = profile.dram
    read, written = operation.moved_bytes
    least_ns = max(max(read, written) / dram.one_way_gbps, (read + written) / dram.both_ways_gbps)
    if operation.operation_count and (block := device.blocks.get(operation.dtype)):
        per_cycle = 2 * prod(block) * device.core_rows * device.columns
        least_ns = max(least_ns, operation.operation_count / per_cycle * profile.cycle_ns)
    return least_ns / 1000
