"""A row's rate and padding, as table cells."""

from math import prod

from npubench.analysis.ranking import Record


def rate_unit(row: Record) -> str:
    return "GOP/s" if row["gops"] else "GB/s"


def rate(row: Record) -> str:
    value = row["gops"] or row["gb_per_s"]
    if value is None:
        return "-"
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def share_of_roof(row: Record) -> str:
    if (share := row["share_of_roof"]) is None:
        return "-"
    return f"{share:.0%}" if share >= 0.01 else "<1%"


def padding(row: Record) -> str | None:
    """Such as `32x24, 1.28 times the size`."""
    if row["padded_shape"] in (None, row["shape"]) or row["shape"] is None:
        return None
    padded, asked = (prod(map(int, row[name].split("x"))) for name in ("padded_shape", "shape"))
    return f"{row['padded_shape']}, {padded / asked:.2f} times the size"
