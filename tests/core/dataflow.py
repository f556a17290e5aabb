"""Runs a program on symbols, to tell without the hazard checker whether a change did harm."""

from collections import Counter, defaultdict

from npubench.npu.isa import DELAY_SLOTS, Flow, distance

MOVES = ("mov", "mova", "movx", "movxm")


def value_of(instruction, inputs, operand, part):
    """Only what counts a loop is worked out. The rest is a digest of what it was made from."""
    mnemonic, values = instruction.form.mnemonic, instruction.values
    if mnemonic in MOVES:
        return inputs[0] if inputs else values["src"]
    if mnemonic == "add" and values["b"] == -1:
        return inputs[0] - 1
    return hash((instruction, operand, part, *inputs))


def trace(isa, code, locks, most_cycles):
    """The memory accesses before each of the first `locks`, and the cycles of the last call."""
    registers, due, decoded = defaultdict(int), defaultdict(list), {}
    epochs, jumps, callers, address, last_call = [[]], {}, [], 0, None
    for cycle in range(most_cycles):
        if len(epochs) > locks:
            break
        bundle = decoded[address] = decoded.get(address) or isa.decode(code, address)
        for each in bundle.instructions:
            inputs = []
            for is_write, accesses in enumerate((each.reads, each.writes)):
                for access in accesses:
                    due[cycle + access.stage - 1].append((is_write, access, each, inputs))
            if each.form.memory:
                epochs[-1].append((each, inputs))
            elif each.form.mnemonic in ("acq", "rel"):
                epochs.append([(each, inputs)])
            elif each.form.flow and registers.get(each.values.get("test"), 1):
                jumps[cycle + DELAY_SLOTS] = each
        _happen(isa, due.pop(cycle, []), registers)
        address += bundle.size
        if (jump := jumps.pop(cycle, None)) and jump.form.flow is Flow.RETURN:
            address, called = callers.pop()
            last_call = cycle - called
        elif jump:
            callers += [(address, cycle)] * (jump.form.flow is Flow.CALL)
            address = jump["target"]
    seen = [Counter((each, *inputs) for each, inputs in epoch) for epoch in epochs[:locks]]
    return seen, last_call


def _happen(isa, events, registers):
    def landing(write, instruction, inputs):
        parts = isa.registers[write.register].parts
        return {part: value_of(instruction, inputs, write.operand, part) for part in parts}

    writes = [event[1:] for event in events if event[0]]
    for is_write, read, _, inputs in events:
        if not is_write:
            forwarded = {}
            for write, *writer in writes:
                if distance(write, read) <= write.stage - read.stage:
                    forwarded |= landing(write, *writer)
            parts = isa.registers[read.register].parts
            inputs += (forwarded.get(part, registers[part]) for part in parts)
    for write in writes:
        registers.update(landing(*write))
