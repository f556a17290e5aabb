"""Rows in the form of silicon.csv."""

import csv
import io
from pathlib import Path

MEASUREMENTS = Path(__file__).parents[2] / "measurements"

SMALL = {
    "id": "small",
    "device": "npu1",
    "host": "Ryzen 7 8700G",
    "design": "whole_array",
    "workload": "matmul",
    **{"M": 256, "N": 512, "K": 512, "in_dtype": "i8", "out_dtype": "i32"},
    **{"rows": 4, "cols": 4, "tile_m": 64, "tile_k": 64, "tile_n": 32},
    **{"depth_ab": 2, "depth_c": 2, "kernel": "iron_peano"},
}


def parse(text):
    return list(csv.DictReader(io.StringIO(text)))


def silicon():
    return measured("silicon.csv") + measured("silicon-more.csv")


def measured(name):
    return parse((MEASUREMENTS / name).read_text(encoding="utf-8"))


def write(path, rows, **dialect):
    columns = list(dict.fromkeys(name for row in rows for name in row))
    with Path(path).open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, columns, **dialect)
        writer.writeheader()
        writer.writerows(rows)
    return path
