"""Runs a design on the simulator, and compares with what numpy alone says it should give."""

from math import prod

import numpy as np

from npubench.compiler.options import Options
from npubench.compiler.pipeline import compile_design
from npubench.simulator.machine import Machine


def numpy_pack(plain, inner_tiles, inner_dims_pos, outer_dims_perm):
    tiles = dict(zip(inner_dims_pos, inner_tiles, strict=True))
    split, outer, inner = [], [], {}
    for d, size in enumerate(plain.shape):
        outer.append(len(split))
        split.append(size // tiles.get(d, 1))
        if d in tiles:
            inner[d] = len(split)
            split.append(tiles[d])
    order = [outer[d] for d in outer_dims_perm or range(plain.ndim)]
    return plain.reshape(split).transpose(order + [inner[d] for d in inner_dims_pos])


def whole_tiles(pack):
    tiles = dict(zip(pack.inner_dims_pos, pack.inner_tiles, strict=True))
    return tuple(size + -size % tiles.get(d, 1) for d, size in enumerate(pack.shape))


def random_bits(rng, shape, dtype):
    return np.frombuffer(rng.bytes(prod(shape) * dtype.bytes), dtype.numpy).reshape(shape)


def pack_trial(pack, rng):
    plain = random_bits(rng, pack.shape, pack.dtype)
    filled = plain
    if pack.op == "unpack":  # what lies past the tensor is anything
        filled = random_bits(rng, whole_tiles(pack), pack.dtype)
        plain = filled[tuple(map(slice, pack.shape))]
    elif whole_tiles(pack) != pack.shape:
        filled = np.full(whole_tiles(pack), pack.padding_value, plain.dtype)
        filled[tuple(map(slice, pack.shape))] = plain
    packed = numpy_pack(filled, pack.inner_tiles, pack.inner_dims_pos, pack.outer_dims_perm)
    return ([packed], plain) if pack.op == "unpack" else ([plain], packed)


def matmul_trial(matmul, rng, repeats):
    """Floats are -1, 0 and 1, whose sums are exact even in bf16. Integers use every bit."""
    if matmul.dtype.is_float:
        density = min(0.4, 100 / matmul.k)
        odds = [density, 1 - 2 * density, density]
        inputs = [rng.choice([-1, 0, 1], shape, p=odds) for shape in matmul.input_shapes]
    else:
        inputs = [random_bits(rng, shape, matmul.dtype) for shape in matmul.input_shapes]
    a, b = (x.astype(np.float64 if matmul.dtype.is_float else np.int64) for x in inputs)
    a = a.swapaxes(-1, -2) if matmul.a_transposed else a
    b = b.swapaxes(-1, -2) if matmul.b_transposed else b
    return inputs, (repeats * (a @ b)).astype(matmul.out_dtype.numpy)


def assert_right(operation, design, **machine_settings):
    """Two launches on one machine, with new inputs and a scrambled output each time."""
    rng = np.random.default_rng(0)
    machine = Machine(design.xclbin, design.insts, **machine_settings)
    *input_storage, output_storage = design.buffers
    for _ in range(2):
        if operation.op == "matmul":
            inputs, expected = matmul_trial(operation, rng, design.options.kernel_repeats)
        else:
            inputs, expected = pack_trial(operation, rng)
        buffers = [s.to_buffer(x) for s, x in zip(input_storage, inputs, strict=True)]
        output = np.frombuffer(bytearray(rng.bytes(output_storage.nbytes)), np.uint8)
        launch = machine.launch([*buffers, output])
        actual = output_storage.from_buffer(output)
        if operation.op != "matmul":
            actual, expected = (x.view(f"u{x.itemsize}") for x in (actual, expected))
        assert np.array_equal(actual, expected), (operation, design.options)
        assert launch.warnings == ()
        assert launch.bytes_written == output.size
    return launch


def right_design(operation, **keys):
    design = compile_design(operation, Options(**keys))
    assert_right(operation, design)
    return design
