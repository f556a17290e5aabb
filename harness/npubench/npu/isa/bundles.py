"""A bundle is what a core issues in one cycle: at most one instruction for each slot."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property, lru_cache
from typing import NamedTuple

from npubench.npu.errors import FieldError, FormatError
from npubench.npu.isa.forms import Form, Instruction
from npubench.npu.isa.layout import Layout
from npubench.npu.isa.operands import Register

SLOTS = ("lda", "ldb", "st", "alu", "mv", "lng", "vec")  # `lng` takes the place of `alu` and `mv`
FULL_BYTES = 16


class DecodeError(FormatError):
    """The bytes at an address are no bundle that we know."""

    def __init__(self, address: int, reason: str) -> None:
        super().__init__(address, reason)
        self.address = address
        self.reason = reason

    def __str__(self) -> str:
        return f"at {self.address:#06x}, {self.reason}"


class Bundle(NamedTuple):
    size: int
    slots: tuple[Instruction, ...]  # in the order of `SLOTS`, with the no-ops that fill it

    @property
    def instructions(self) -> tuple[Instruction, ...]:
        return tuple(each for each in self.slots if not each.form.is_nop)

    def __str__(self) -> str:
        return "; ".join(map(str, self.instructions)) or "nop"


class InstructionSet:
    def __init__(
        self,
        name: str,
        registers: Mapping[str, Register],
        formats: Mapping[str, Sequence[str]],
        forms: Iterable[Form],
    ) -> None:
        """`formats` has the bundles' patterns under the low bits that give their length."""
        self.name = name
        self.registers = registers
        self.forms = tuple(forms)
        self.decode_slot = lru_cache(maxsize=1 << 14)(self._search)
        self._by_slots: dict[frozenset[str], list[Layout]] = {}
        self._nops = {form.slot: form() for form in self.forms if form.is_nop}
        self.slot_bits = {slot: nop.form.layout.bits for slot, nop in self._nops.items()}
        self._by_length = {
            mark: [Layout(f"{each} {mark}", self.slot_bits) for each in _spelled_out(patterns)]
            for mark, patterns in formats.items()
        }
        layouts = (layout for group in self._by_length.values() for layout in group)
        self.formats = sorted(layouts, key=lambda layout: (layout.bits, len(layout.pieces)))

    def named(self, mnemonic: str) -> list[Form]:
        return self._by_mnemonic.get(mnemonic, [])

    @cached_property
    def _by_mnemonic(self) -> dict[str, list[Form]]:
        found: dict[str, list[Form]] = {}
        for form in self.forms:
            found.setdefault(form.mnemonic, []).append(form)
        return found

    @cached_property
    def _by_bits(self) -> dict[str, dict[int, dict[int, list[Form]]]]:
        """By slot, mask and the bits under the mask."""
        found: dict[str, dict[int, dict[int, list[Form]]]] = {slot: {} for slot in SLOTS}
        for form in self.forms:
            under_mask = found[form.slot].setdefault(form.layout.mask, {})
            under_mask.setdefault(form.layout.fixed, []).append(form)
        return found

    def decode(self, code: bytes, address: int = 0) -> Bundle:
        if not 0 <= address < len(code):
            raise DecodeError(address, "there is no code")
        low_bits = f"{code[address]:08b}"
        layouts = next(group for mark, group in self._by_length.items() if low_bits.endswith(mark))
        size = layouts[0].bits // 8
        if address + size > len(code):
            raise DecodeError(address, f"the code ends inside a bundle of {size} bytes")
        word = int.from_bytes(code[address : address + size], "little")
        layout = next((each for each in layouts if word & each.mask == each.fixed), None)
        if layout is None:
            raise DecodeError(address, f"{word:#0{2 * size + 2}x} is no {self.name} bundle")
        words = layout.unpack(word)
        slots = []
        for slot in filter(words.__contains__, SLOTS):
            instruction = self.decode_slot(slot, words[slot])
            if instruction is None:
                held = f"the {slot} slot holds {words[slot]:0{self.slot_bits[slot]}b}"
                raise DecodeError(address, f"{held}, which is no {self.name} operation")
            slots.append(instruction)
        return Bundle(size, tuple(slots))

    def _search(self, slot: str, word: int) -> Instruction | None:
        for mask, under_mask in self._by_bits[slot].items():
            for form in under_mask.get(word & mask, ()):
                if instruction := form.decode(word):
                    return instruction
        return None

    def sizes(self, instructions: Iterable[Instruction]) -> list[int]:
        """In bytes, of the bundles that can hold them. It is empty if they cannot go together."""
        return sorted({layout.bits // 8 for layout in self._holding(list(instructions))})

    def bundle(self, instructions: Iterable[Instruction], size: int | None = None) -> Bundle:
        """The smallest bundle that holds them, or one of the given size."""
        given = list(instructions)
        layout = self._layout(given, size)
        held = self._nops | {each.form.slot: each for each in given}
        return Bundle(
            layout.bits // 8, tuple(held[slot] for slot in SLOTS if slot in layout.pieces)
        )

    def encode(self, bundle: Bundle) -> bytes:
        layout = self._layout(bundle.slots, bundle.size)
        word = layout.pack({each.form.slot: each.encode() for each in bundle.slots})
        return word.to_bytes(bundle.size, "little")

    def _holding(self, instructions: Sequence[Instruction]) -> list[Layout]:
        slots = frozenset(each.form.slot for each in instructions)
        if slots not in self._by_slots:
            self._by_slots[slots] = [each for each in self.formats if slots <= each.pieces.keys()]
        return self._by_slots[slots] if len(slots) == len(instructions) else []

    def _layout(self, instructions: Sequence[Instruction], size: int | None) -> Layout:
        for layout in self._holding(instructions):
            if size in (None, layout.bits // 8):
                return layout
        slots = ", ".join(f"{each.form.slot} (`{each}`)" for each in instructions)
        of_size = f" of {size} bytes" if size else ""
        raise FieldError(f"no {self.name} bundle{of_size} has the slots {slots}")


def _spelled_out(patterns: Iterable[str]) -> Iterator[str]:
    """`xm` is `lng` where the bit `X` is clear, and `alu mv` where it is set."""
    for pattern in patterns:
        if "xm" in pattern:
            yield pattern.replace("xm", "lng").replace("X", "0")
            yield pattern.replace("xm", "alu mv").replace("X", "1")
        else:
            yield pattern
