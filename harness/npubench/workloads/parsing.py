"""From a user's file to parsed MLIR in which every matmul is an operation of linalg."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import accumulate, pairwise
from pathlib import Path

from iree.compiler import CompilerToolError, compile_str, ir
from iree.compiler.passmanager import PassManager

from npubench.errors import InputError
from npubench.files import decode_text, read_bounded
from npubench.workloads.ir_queries import Op, dialect_of, is_function, name_of, ops_within
from npubench.workloads.matmul import matmul_maps
from npubench.workloads.products import products

MOST_MODEL_MIB = 1024
MOST_PROGRAM_MIB = 16  # what is left of a model without its weights

# Operations that MLIR has renamed, and that people's files still hold.
_TENSOR_PACK = re.compile(r"\btensor\.(?=(?:un)?pack\b)")
_TRANSPOSED_MATMUL = re.compile(r'(?<!")\b(linalg\.(batch_)?matmul)_transpose_([ab])\b')
_NAMED_ELEMENTWISE = re.compile(
    r'(?<!")\blinalg\.(?:elementwise[ \t]+kind ?= ?#linalg\.elementwise_kind<(\w+)>'
    r"|(add|sub|mul|div|powf|exp|log|abs|ceil|floor|negf|reciprocal|round|sqrt|rsqrt|square|tanh"
    r"|erf|select|max|min)\b)"
)
_ATTENTION_MAPS = re.compile(r"(attention\s*)\{(\s*indexing_maps\s*=\s*\[[^][]*\]),?")
_PASS_OF_DUMP = re.compile(r"^// -----// IR Dump (\w+ \S+)", re.MULTILINE)
_DEEPEST = 500  # IREE's parser recurses, and ends the process if the stack runs out
_TOKENS = re.compile(r'//.*|"[^"\n]*"|->|[<>]=|[][(){}<>]')
_NESTING = {**dict.fromkeys("[({<", 1), **dict.fromkeys("])}>", -1)}
# The parser also ends it at a slip in the axes of linalg.transpose, broadcast or reduce.
_BAD_AXES = re.compile(
    r"//.*|\)\s*+(permutation|dimensions)\s*+=\s*+"
    r"(?!\[\s*+(-?\d{1,18}\s*+(,\s*+-?\d{1,18}\s*+)*+)?\])",
    re.ASCII,
)
_MOST_SECTIONS = 1000
_SECTION = re.compile(r"^[ \t]*// ?-----", re.MULTILINE)
_BYTECODE = b"ML\xefR"
_WEIGHTS = re.compile(rb'"0x[0-9A-Fa-f]{16384,}+"')  # shorter constants may hold shapes
_ELIDED_RESOURCE = re.compile(r'(?:"[^"\n]*"|(?<![\w.$-])[\w.$-]++): *"elided",?')

_FRONT_ENDS = {"torch", "tm_tensor", "stablehlo", "chlo", "vhlo", "tosa"}
_FROM_ONLINE_ATTENTION = "iree-linalg-ext-decompose-attention"
# IREE's passes that spell out the matmuls inside an operation.
_DECOMPOSITIONS = {
    "iree_linalg_ext.attention": (
        f"iree-linalg-ext-convert-attention-to-online-attention,{_FROM_ONLINE_ATTENTION}"
    ),
    "iree_linalg_ext.online_attention": _FROM_ONLINE_ATTENTION,
}


def read_modules(path: Path) -> list[ir.Module]:
    """One module, or one for each `// -----` section. Weights are dropped."""
    content = read_bounded(path, MOST_MODEL_MIB)
    if content.startswith(_BYTECODE):
        return [_normalised(_lower(content))]
    text = _with_new_attributes(modernise(_without_weights(content)))
    if len(passes := set(_PASS_OF_DUMP.findall(text))) > 1:
        raise InputError(
            f"it holds the program at {len(passes)} points of a pipeline, and each would be "
            "counted: keep the `IR Dump` of one pass, or use iree-compile --compile-to"
        )
    context = ir.Context()
    context.allow_unregistered_dialects = True  # such as the attributes of iree-amd-aie
    try:
        modules = [parse(text, context)]
    except InputError:
        if not _SECTION.search(text):
            raise
        modules = [parse(section, context) for section in _sections(text)]
    return [_normalised(module) for module in modules]


def modernise(text: str) -> str:
    """The same program as IREE spells it today, with every line where it was."""
    return _TRANSPOSED_MATMUL.sub(_with_maps, _TENSOR_PACK.sub("linalg.", text))


def _with_new_attributes(text: str) -> str:
    """Only for text that is taken apart, since iree-amd-aie's IREE may not read the result."""

    def elementwise(match: re.Match[str]) -> str:
        kind = match[1] or match[2]
        return f"linalg.elementwise <{kind}{'_signed' * (kind in ('max', 'min'))}>"

    return _ATTENTION_MAPS.sub(r"\1<\2> {", _NAMED_ELEMENTWISE.sub(elementwise, text))


def parse(text: str, context: ir.Context | None = None) -> ir.Module:
    depths = accumulate(_NESTING.get(token[0], 0) for token in _TOKENS.finditer(text))
    if any(depth > _DEEPEST for depth in depths):
        raise InputError(f"its brackets nest deeper than the limit of {_DEEPEST}")
    if bad := next((match for match in _BAD_AXES.finditer(text) if match[1]), None):
        number = text.count("\n", 0, bad.start(1)) + 1
        raise InputError(f"line {number}: {bad[1]} takes a list of numbers, such as [1, 0]")
    try:
        return ir.Module.parse(text, context or ir.Context())
    except ir.MLIRError as error:
        diagnostic = error.error_diagnostics[0]
        place = re.search(r":(\d+):(\d+)", str(diagnostic.location))
        if place is None:
            raise InputError(diagnostic.message) from error
        line, column = map(int, place.groups())
        source = "".join(text.split("\n")[line - 1 : line])
        raise InputError(
            f"line {line}, column {column}: {diagnostic.message}{_advice(source)}"
        ) from error


def _advice(line: str) -> str:
    """What to write instead of a line that does not parse, or nothing."""
    if match := re.search(r"iree_linalg_ext\.((?:un)?pack)\b", line):
        return (
            f". Write `linalg.{match[1]} %source inner_dims_pos = [...] inner_tiles = [...] "
            "into %destination : tensor<...> -> tensor<...>`"
        )
    if match := re.search(r"\$\{\w+\}", line):
        return f". This is a template: replace {match[0]} and the like with values"
    if match := re.search(r"[^\t -_a-~]", line.partition("//")[0]):
        return f". The line holds {match[0]!a}, which may have come with copying it"
    return ""


def _with_maps(match: re.Match[str]) -> str:
    op, batch, operand = match.groups()
    maps = matmul_maps(
        batched=bool(batch), a_transposed=operand == "a", b_transposed=operand == "b"
    )
    return f"{op} indexing_maps = {maps}"


def _without_weights(content: bytes) -> str:
    """As MLIR prints a program whose large constants it elides, with every line where it was."""
    program = _WEIGHTS.sub(b'"elided"', content)
    if len(program) > MOST_PROGRAM_MIB << 20:
        raise InputError(f"without its weights it is over the limit of {MOST_PROGRAM_MIB} MiB")
    code, opening, resources = decode_text(program).partition("\n{-#")
    resources = re.sub(r",(?=\s*+\})", "", _ELIDED_RESOURCE.sub("", resources))
    return code.replace('dense<"elided">', "dense_resource<__elided__>") + opening + resources


def _sections(text: str) -> Iterator[str]:
    """Each starts on the line that it has in the file, for the sake of messages."""
    lines, marks = 0, [mark.start() for mark in _SECTION.finditer(text)]
    if len(marks) > _MOST_SECTIONS:
        raise InputError(f"it is over the limit of {_MOST_SECTIONS:,} `// -----` lines")
    for start, end in pairwise([0, *marks, len(text)]):
        yield "\n" * lines + text[start:end]
        lines += text.count("\n", start, end)


def _normalised(module: ir.Module) -> ir.Module:
    if any(dialect_of(op) in _FRONT_ENDS for op in ops_within(module.operation)):
        module = _lower(module.operation.get_asm(enable_debug_info=True).encode())
    for function in [op for op in ops_within(module.operation) if is_function(op)]:
        names = {name_of(op) for op in ops_within(function)}
        for name in sorted(names & _DECOMPOSITIONS.keys()):
            passes = PassManager.parse(f"any({_DECOMPOSITIONS[name]})", module.context)
            try:
                passes.run(function.operation)
            except ir.MLIRError as error:
                raise InputError(f"IREE cannot find the matmuls in {name}: {error}") from error
    _fold_sizes(module)
    return module


def _fold_sizes(module: ir.Module) -> None:
    """IREE fills in each ? that follows from a cast or a constant, unless that loses some work."""
    before = _are_static(module.operation)
    if all(before):
        return
    passes = PassManager.parse("any(canonicalize)", module.context)
    trial = module.operation.clone()
    with suppress(ir.MLIRError):
        passes.run(trial.operation)
        if len(after := _are_static(trial)) == len(before) and sum(after) > sum(before):
            passes.run(module.operation)


def _are_static(module: Op) -> list[bool]:
    """For each matmul, pack and unpack."""
    return [
        all(getattr(value.type, "has_static_shape", True) for value in op.operands)
        for op in ops_within(module)
        if name_of(op) in ("linalg.pack", "linalg.unpack") or products(op)
    ]


def _lower(source: bytes) -> ir.Module:
    """By IREE's own input pipeline, which runs as another process."""
    flags = ["--compile-to=input", "--mlir-print-debuginfo"]
    try:
        return parse(_without_weights(compile_str(source, extra_args=flags)))
    except CompilerToolError as error:
        lines = str(error).splitlines()
        cause = next((line for line in lines if "error:" in line), lines[0])
        cause = re.sub(r"^\S*?:(\d+):\d+: error:", r"line \1:", cause)[:300]
        advice = ". Import it with `iree-import-onnx --opset-version 17`, or a later version"
        raise InputError(
            f"IREE cannot lower it to linalg: {cause}{advice if b'onnx' in source else ''}"
        ) from error
