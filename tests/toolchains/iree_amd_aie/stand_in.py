"""A stand-in for a build of iree-amd-aie, and the program behind its two tools.

It records its arguments, obeys the pipeline that it is given, and yields real binaries from
npubench's own compiler, whose cores hold machine code and no parameter block. It fails where
the source at fddfec1b does. Its `lib/libIREECompiler.so` holds its traits, as JSON.
"""

import json
import os
import pickle
import re
import resource
import subprocess
import sys
import time
from functools import partial
from hashlib import sha256
from pathlib import Path

REVISION = "0123456789abcdef0123456789abcdef01234567"
TILE = (16, 16, 16)
MATMUL = r"ins\([^:]*: tensor<(\d+)x(\d+)x(\w+)>, tensor<\d+x(\d+)x"
WHEEL_TOOLS = Path(sys.executable).parent
PASSES = [
    "func.func(iree-codegen-type-propagation)",
    "iree-amdaie-lowering-strategy{num-cols=2 num-rows=2 target-device=npu1_4col}",
    "canonicalize{  max-iterations=10 region-simplify=normal top-down=true}",
    "iree-amdaie-convert-to-dma{pack-transpose-on-source=false unpack-transpose-on-source=true}",
    "iree-amdaie-dma-composition{only-zero-stride-on-outer-dim=true}",
    "iree-amdaie-insert-dma-bd-chain",
    "iree-amdaie-fold-dma-waits",
    "unknown<(anonymous namespace)::RedundantLoadStoreOptimizationPass>",
    "detect-non-canonical-ops-for-aievec",
    "aie.device(cse,amdaie-assign-buffer-addresses,amdaie-localize-locks)",
    "convert-vector-to-llvm{enable-amx=false}",
    "convert-arith-to-llvm{index-bitwidth=0}",
]


def install(root, tools="bin", **traits):
    for folder in (tools, "lib"):
        (root / folder).mkdir(parents=True, exist_ok=True)
    for name in ("iree-compile", "iree-opt"):
        tool = root / tools / name
        tool.write_text(f'#!/bin/sh\nexec "{sys.executable}" "{__file__}" "{root}" {name} "$@"\n')
        tool.chmod(0o755)
    (root / "lib" / "libIREECompiler.so").write_text(json.dumps(traits))
    (root / "calls").write_text("")
    return root


def calls(root, tool="iree-compile"):
    recorded = map(json.loads, (root / "calls").read_text().splitlines())
    return [arguments for name, *arguments in recorded if name == tool]


def pipeline_of(traits):
    passes = ",".join(p for p in PASSES if p not in traits.get("without", ()))
    passes = passes.replace(*traits.get("rename", ("", "")))
    return f"hal.executable.variant(builtin.module({passes}),iree-amdaie-lower-workgroup-count)"


def _opt(traits, flags, source, output):
    unknown = ["unknown", "detect-non-canonical-ops-for-aievec", *traits.get("unregistered", ())]
    for name in (name for name in unknown if name in flags["pass-pipeline"]):
        sys.exit(f"error: '{name}' does not refer to a registered pass or pass pipeline")
    pipeline = flags["pass-pipeline"].replace(traits.get("opt_ignores", "nothing"), "")
    output.write_text(f"{source.read_text()}\n// ran {pipeline}\n")


def _compile(traits, flags, source, output):
    text = source.read_text()
    if "debug-only" in flags and traits.get("release"):
        sys.exit("iree-compile: Unknown command line argument '--debug-only=...'.  Try: '--help'")
    if flags.get("compile-to") == "executable-configurations":
        output.write_text(_configured(source))
        return
    if "debug-only" in flags:
        _print_pipeline(traits, flags)
    if flags.get("compile-to") == "executable-targets":
        if not traits.get("silent"):
            levels = f"{{packedSizes = {list(TILE)}}}, {{packedSizes = [0, 0, 0, 4, 8, 8]}}"
            print(f"#amdaie.packing_config<packing_config = [{levels}]>", file=sys.stderr)
        return
    if not Path(flags.get("iree-amd-aie-peano-install-dir", ""), "bin/clang").exists():
        sys.exit("Failed to generate unified object")
    _compile_cores(traits, flags, text)
    if "crash" in flags:
        print("Assertion `tiles.size()' failed.", file=sys.stderr, flush=True)
        os.kill(os.getpid(), 9)
    if "hang" in flags:
        time.sleep(600)
    if "compile-from" not in flags:
        text = f"{_configured(source)}\n// ran {pipeline_of(traits)}\n"
    dump = Path(flags["iree-hal-dump-executable-files-to"])
    dump.mkdir(exist_ok=True)
    _serialise(traits, flags, text, dump)
    output.write_bytes(b"")


def _print_pipeline(traits, flags):
    """MLIR aborts at an option whose value has no name. Only convolutions give this one a value."""
    is_convolution = flags.get("iree-amdaie-tile-pipeline") == "conv-decompose"
    text = pipeline_of(traits)
    if is_convolution:
        text = text.replace("{pack-transpose-on-source=false", "{pack-transpose-on-source=true")
    before, name, after = text.partition("amdaie-assign-buffer-addresses")
    sys.stderr.write(f"Using AMDAIE pass pipeline:\n{before}{name}{{alloc-scheme=")
    scheme = "sequential" if is_convolution else traits.get("name_of_default")
    if not scheme or traits.get("always_aborts"):
        print("unknown data value for option", file=sys.stderr)
        print("UNREACHABLE executed at mlir/Pass/PassOptions.h:165!", file=sys.stderr)
        print(" #0 0x7f00 mlir::Pass::print()::{lambda()#1}", file=sys.stderr, flush=True)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        os.abort()
    print(f"{scheme}}}{after}", file=sys.stderr)
    if is_convolution:
        sys.exit("error: Unhandled pass pipeline in setRootConfig.")


def _compile_cores(traits, flags, text):
    """For npu4 only i8 is vectorised, and microkernels need Chess unless Peano is asked for."""
    dtype = re.search(MATMUL, text)[3]
    vectorises = flags.get("iree-amdaie-enable-vectorization-passes") != "false"
    if flags.get("iree-amdaie-enable-ukernels") == "all":
        if flags.get("iree-amd-aie-enable-chess-for-ukernel") != "0":
            sys.exit("error: compiling ukernels with chess requires Vitis")
        if symbol := traits.get("lacks_microkernel"):
            sys.exit(f"ld.lld: error: undefined symbol: {symbol}")
    elif flags["iree-amdaie-target-device"] == "npu4" and dtype != "i8" and vectorises:
        sys.exit("error: failed to legalize operation 'vector.contract'")


def _configured(source):
    """Only a fused function is worth the time that the real compiler takes."""
    text = source.read_text()
    if "linalg.generic" not in text:
        return text
    cpu = ["--iree-hal-target-backends=llvm-cpu", "--iree-scheduling-optimize-bindings=false"]
    stop = "--compile-to=executable-configurations"
    command = [WHEEL_TOOLS / "iree-compile", source, *cpu, stop]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def _serialise(traits, flags, text, dump):
    """Importing the compiler is most of a call's time, so all builds share what it has made."""
    m, k, dtype, n = re.search(MATMUL, text).groups()
    ran = text.rpartition("// ran ")[2]
    options = {
        "device": flags["iree-amdaie-target-device"][:4],
        "pack_transpose": "source" if "{pack-transpose-on-source=true" in ran else "target",
        "unpack_transpose": "target" if "unpack-transpose-on-source=false" in ran else "source",
        "subsumption": "dma-composition" in ran and not traits.get("naive"),
        "fold_waits": "fold-dma-waits" in ran,
        "chain_bds": "insert-dma-bd-chain" in ran,
    }
    output = max(2, len(re.findall(r"^\s*ro %", text, re.MULTILINE)))
    request = int(m), int(k), int(n), dtype, options, output, traits.get("without_code")
    kept = Path(
        os.environ["NPUBENCH_CACHE"], f"stand-in-{sha256(repr(request).encode()).hexdigest()}"
    )
    if not kept.exists():
        kept.write_bytes(pickle.dumps(_binaries(*request)))
    image, words = pickle.loads(kept.read_bytes())
    for name in ("design", "matmul_dispatch_0_0"):
        (dump / f"{name}.pdi").write_bytes(image)
    (dump / "matmul_dispatch_0_0.npu_inst.txt").write_text("\n".join(f"{w:08X}" for w in words))


def _binaries(m, k, n, dtype, options, output, without_code):
    from npubench.compiler.cores.program import native_program
    from npubench.compiler.options import Options
    from npubench.compiler.pipeline import compile_design
    from npubench.npu import cdo, pdi, txn, xclbin
    from npubench.npu.device import DEVICES
    from npubench.npu.dtypes import DType
    from npubench.npu.registers import Role, locate
    from npubench.workloads.operations import Matmul

    options = Options(grid=(2, 2), tile=TILE, l2_m=32, l2_n=32, l2_k=32, **options)
    matmul = Matmul(m, n, k, DType(dtype), DType.F32 if dtype == "bf16" else DType.I32)
    code = None if without_code else partial(native_program, DEVICES[options.device])
    design = compile_design(matmul, options, code)
    commands = cdo.decode(pdi.unwrap(xclbin.decode(design.xclbin).pdi))
    commands = [c for c in commands if locate(c.address).role is not Role.MEMORY]
    header, operations = txn.decode(design.insts)
    operations = [
        op._replace(argument=output) if isinstance(op, txn.Patch) and op.argument == 2 else op
        for op in operations
    ]
    words = memoryview(txn.encode(header, operations)).cast("I")
    return pdi.wrap(cdo.encode(commands)), list(words)


def _main(root, tool, *arguments):
    with Path(root, "calls").open("a") as record:
        print(json.dumps([tool, *arguments]), file=record)
    traits = json.loads(Path(root, "lib/libIREECompiler.so").read_text())
    flags = dict(word[2:].partition("=")[::2] for word in arguments if word.startswith("--"))
    if "version" in flags:
        print(f"IREE (https://iree.dev):\n  IREE compiler version 3.14.0 @ {REVISION}")
    elif "iree-hal-list-target-backends" in flags:
        print("Registered target backends:\n  amd-aie\n  llvm-cpu")
    else:
        step = _opt if tool == "iree-opt" else _compile
        step(traits, flags, Path(arguments[0]), Path(arguments[arguments.index("-o") + 1]))


if __name__ == "__main__":
    _main(*sys.argv[1:])
