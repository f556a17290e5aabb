"""Folds every transfer, and refuses one that does not move whole words."""

from dataclasses import replace

from npubench.compiler.descriptors import to_words
from npubench.compiler.pattern import Pattern
from npubench.compiler.program import Program, Transfer, map_patterns


def canonicalize(program: Program) -> Program:
    def folded(transfer: Transfer) -> Pattern:
        base, dims = transfer.pattern
        every_trip = Pattern(base, (*((2, stride) for _, stride in transfer.steps), *dims))
        to_words(every_trip, program.buffer(transfer.connection, transfer.role).element_bytes)
        return transfer.pattern.folded()

    return replace(program, body=map_patterns(program.body, folded))
