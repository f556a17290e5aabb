"""Buffer descriptors and parameter blocks in words."""

from npubench.npu.bd import DIMENSIONS, OWN_WINDOW, Bd
from npubench.npu.device import RESOURCES, WORD, Kind
from npubench.npu.parameters import CoreParameters

_WINDOWS = {-1: "west ", 0: "", 1: "east "}
# Fields that `describe_bd` lists by name, because no phrase of it covers them.
_PLAIN_FIELDS = (
    *("packet_enable", "packet_id", "packet_type", "out_of_order_id", "suppress_tlast"),
    *("compression", "cache", "qos", "smid", "secure"),
)


def describe_bd(kind: Kind, bd: Bd) -> str:
    """Sizes and strides are in 32-bit words, outermost first. Addresses are in bytes."""
    parts = [f"{_pattern(kind, bd)} at {_address(kind, bd)}"]
    if bd.iteration_wrap > 1 or bd.iteration_current:
        start = f" from {bd.iteration_current}" if bd.iteration_current else ""
        parts.append(f"iterate {bd.iteration_wrap} by {bd.iteration_step}{start}")
    if bd.acquire_enable:
        test = f">= {-bd.acquire_value}" if bd.acquire_value < 0 else f"== {bd.acquire_value}"
        parts.append(f"acquire {_lock(kind, bd.acquire_id)} {test}")
    if bd.release_value:
        parts.append(f"release {_lock(kind, bd.release_id)} {bd.release_value:+}")
    if bd.use_next:
        parts.append(f"next BD {bd.next_bd}")
    if kind is Kind.SHIM:
        parts.append(f"burst {64 << bd.burst} B")
    parts += (f"{name}={value}" for name, value in bd.changed_fields() if name in _PLAIN_FIELDS)
    if not bd.valid:
        parts.append("NOT VALID")
    return ", ".join(parts)


def _pattern(kind: Kind, bd: Bd) -> str:
    """The outermost size is not stored: it is what the length leaves."""
    sizes, covered = [], 1
    for wrap, (before, after) in zip(bd.wraps[: DIMENSIONS[kind] - 1], bd.padding, strict=False):
        if not wrap:
            break
        sizes.append(f"{before}+{wrap}+{after}" if before or after else str(wrap))
        covered *= before + wrap + after
    outermost = -(-bd.length // covered)
    if outermost != 1 or not sizes:
        sizes.append(str(outermost))
    strides = list(bd.steps[: len(sizes)])
    cut = f" cut to {bd.length} words" if bd.length % covered else ""
    return f"[{', '.join(reversed(sizes))}] {strides[::-1]}{cut}"


def _window(kind: Kind, value: int, size: int) -> tuple[str, int]:
    """A memory tile's BD also reaches its neighbours' memory and locks."""
    window, local = divmod(value, size)
    side = _WINDOWS.get(window - OWN_WINDOW[kind])
    return ("out-of-range ", value) if side is None else (side, local)


def _address(kind: Kind, bd: Bd) -> str:
    if kind is Kind.SHIM:
        return hex((bd.address_high << 32) + bd.address * WORD)
    side, offset = _window(kind, bd.address * WORD, RESOURCES[kind].memory_bytes)
    return f"{side}{offset:#x}"


def _lock(kind: Kind, lock_id: int) -> str:
    side, number = _window(kind, lock_id, RESOURCES[kind].locks)
    return f"{side}lock {number}"


def describe_parameters(core: CoreParameters) -> list[str]:
    tile, block = ("x".join(map(str, shape)) for shape in (core.tile, core.block))
    order = "column" if core.blocks_by_column else "row"
    lines = [
        f"parameters: {core.kernel} kernel, {core.dtype} -> {core.out_dtype}, tile {tile}, "
        f"blocks {block} by {order}, trips {core.trips}, repeats {core.repeats}"
    ]
    transposed = core.a_transposed, core.b_transposed, False
    for name, operand, flipped in zip("ABC", core.operands, transposed, strict=True):
        lines.append(
            f"operand {name}{' (transposed)' * flipped}: "
            f"buffers at {' '.join(map(hex, operand.addresses))}, "
            f"acquire lock {operand.acquire}, release lock {operand.release}"
        )
    return lines
