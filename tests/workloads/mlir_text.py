"""Small MLIR programs, written by the tests."""

from itertools import count

_names = count()


def tensor(shape, dtype="i32"):
    return f"tensor<{''.join(f'{size}x' for size in shape)}{dtype}>"


class Function:
    """Its values are pairs of a name and a shape. All inputs have one type."""

    def __init__(self, name="main", dtype="i32", sums="i32"):
        self.name, self.dtype, self.sums = name, dtype, sums
        self.arguments, self.lines = [], []

    def argument(self, *shape):
        name = f"%v{next(_names)}"
        self.arguments.append(f"{name}: {tensor(shape, self.dtype)}")
        return name, shape

    def op(self, text, shape):
        name = f"%v{next(_names)}"
        self.lines.append(f"{name} = {text}")
        return name, tuple(shape)

    def typed(self, value):
        return f"{value[0]} : {tensor(value[1], self.dtype)}"

    def empty(self, shape):
        return self.typed(self.op(f"tensor.empty() : {tensor(shape, self.dtype)}", shape))

    def transpose(self, value, order):
        shape = [value[1][axis] for axis in order]
        ends = f"ins({self.typed(value)}) outs({self.empty(shape)})"
        return self.op(f"linalg.transpose {ends} permutation = {list(order)}", shape)

    def broadcast(self, value, size):
        shape = (size, *value[1])
        ends = f"ins({self.typed(value)}) outs({self.empty(shape)})"
        return self.op(f"linalg.broadcast {ends} dimensions = [0]", shape)

    def collapse(self, value):
        """The first two axes."""
        name, (first, second, *rest) = value
        shape, groups = (first * second, *rest), [[0, 1], *([i + 2] for i in range(len(rest)))]
        types = f"{tensor(value[1], self.dtype)} into {tensor(shape, self.dtype)}"
        return self.op(f"tensor.collapse_shape {name} {groups} : {types}", shape)

    def einsum(self, formula, a, b):
        operands = formula.replace("->", ",").split(",")
        sizes = dict(zip(operands[0] + operands[1], a[1] + b[1], strict=True))
        maps = ", ".join(f"affine_map<({', '.join(sizes)}) -> ({', '.join(o)})>" for o in operands)
        shape = [sizes[loop] for loop in operands[2]]
        result = tensor(shape, self.sums)
        start, _ = self.op(f"tensor.empty() : {result}", shape)
        inputs = f"{a[0]}, {b[0]} : {tensor(a[1], self.dtype)}, {tensor(b[1], self.dtype)}"
        ends = f"ins({inputs}) outs({start} : {result})"
        return self.op(f"linalg.contract indexing_maps = [{maps}] {ends} -> {result}", shape)

    def matmul(self, m, n, k):
        return self.einsum("mk,kn->mn", self.argument(m, k), self.argument(k, n))

    def text(self, *results):
        types = ", ".join(tensor(shape, self.sums) for _, shape in results)
        end = f"return {', '.join(name for name, _ in results)} : {types}" if results else "return"
        body = "\n".join([*self.lines, end])
        return f"func.func @{self.name}({', '.join(self.arguments)}) -> ({types}) {{\n{body}\n}}\n"


def matmuls(*shapes, name="main", **types):
    function = Function(name, **types)
    return function.text(*(function.matmul(*shape) for shape in shapes))
