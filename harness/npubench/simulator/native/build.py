"""A program that writes the object code of the entry point `run` in the module that it is given.

Left to itself, numba optimises each function and generates its code, and does so again in each of
its callers. Here it only translates, and LLVM then compiles the whole program once.
"""

import gc
import os
import sys
from functools import cache
from importlib import import_module
from typing import Any, cast

import numba
from llvmlite import binding as llvm
from llvmlite import ir
from numba.core.codegen import JITCodeLibrary
from numba.core.registry import cpu_target
from numba.extending import register_jitable

from npubench.simulator.native.entry import RAISED, SYMBOL, EntryPoint, target_machine
from npubench.simulator.native.marks import IS_INLINED

_numba: Any = numba
_WORD = ir.IntType(64)
# Nothing is allocated, and counting references would cost more than the work.
_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True, "no_rewrites": True}
# In words, within numpy's PyArrayObject: the pointers to the data and to the sizes of the axes.
_DATA = object.__basicsize__ // 8
_SIZES = _DATA + 2


def object_code(entry: EntryPoint) -> bytes:
    program, *others = (llvm.parse_assembly(str(module)) for module in _translate(entry))
    for other in others:
        program.link_in(other)
    for value in (*program.functions, *program.global_variables):
        if not value.is_declaration and value.name != SYMBOL:
            value.linkage = "internal"
    # Unrolling and level 3 take nearly twice as long, and make nothing faster.
    options = llvm.create_pipeline_tuning_options(speed_level=2)
    options.loop_unrolling = options.loop_interleaving = False
    machine = target_machine()
    builder = llvm.create_pass_builder(machine, options)
    builder.getModulePassManager().run(program, builder)
    return bytes(machine.emit_object(program))


def _translate(entry: EntryPoint) -> list[Any]:
    """LLVM modules for the function, for all that it calls, and for the way in from Python."""
    context: Any = cpu_target.target_context
    modules = _collect_modules(context)
    for function, is_inlined in IS_INLINED.items():
        cast(Any, register_jitable)(forceinline=is_inlined, **_OPTIONS)(function)
    kinds = [
        _numba.int64 if each is None else _numba.from_dtype(each)[::1] for each in entry.dtypes
    ]
    signature = _numba.int64(*kinds)
    jitted = _numba.njit(signature, no_cpython_wrapper=True, **_OPTIONS)(entry.function)
    return [_way_in(context, jitted.overloads[signature.args].fndesc, signature), *modules]


def _collect_modules(context: Any) -> list[Any]:
    """From now on, numba puts what it translates in this list, and compiles nothing."""
    modules: list[Any] = []

    class Collector(JITCodeLibrary):
        def add_ir_module(self, ir_module: Any) -> None:
            modules.append(ir_module)

        def finalize(self) -> None:
            self._finalized = True

        def get_pointer_to_function(self, name: str) -> int:
            return 0

    context.codegen()._library_class = Collector
    context.codegen().set_env = lambda name, environment: None
    # It spells out the state's record, with hundreds of fields, thousands of times.
    _numba.types.Record.__repr__ = cache(_numba.types.Record.__repr__)
    return modules


def _way_in(context: Any, callee: Any, signature: Any) -> Any:
    """A C function that takes integers and numpy's array objects."""
    module = context.create_module(SYMBOL)
    function = ir.Function(module, ir.FunctionType(_WORD, [_WORD] * len(signature.args)), SYMBOL)
    builder = ir.IRBuilder(function.append_basic_block())
    arguments = [
        word if kind == _numba.int64 else _array(context, builder, kind, word)
        for kind, word in zip(signature.args, function.args, strict=True)
    ]
    status, value = context.call_internal_no_propagate(builder, callee, signature, arguments)
    builder.ret(builder.select(status.is_error, _WORD(RAISED), value))
    return module


def _array(context: Any, builder: Any, kind: Any, address: Any) -> Any:
    def word(start: Any, index: int) -> Any:
        words = builder.inttoptr(start, _WORD.as_pointer())
        return builder.load(builder.gep(words, [_WORD(index)]))

    array = context.make_array(kind)(context, builder)
    size = _WORD(context.get_abi_sizeof(context.get_data_type(kind.dtype)))
    data = builder.inttoptr(word(address, _DATA), array.data.type)
    shape = [word(word(address, _SIZES), 0)]
    context.populate_array(
        array, data=data, shape=shape, strides=[size], itemsize=size, meminfo=None
    )
    return array._getvalue()


if __name__ == "__main__":
    gc.disable()
    name, digest, *extensions = sys.argv[1:]
    run = import_module(name).run
    if run.digest != digest:
        sys.exit("its source has changed since npubench started")
    for extension in extensions:
        import_module(extension)
    sys.stdout.buffer.write(object_code(run))
    sys.stdout.flush()
    os._exit(0)  # freeing numba's objects would take most of a second
