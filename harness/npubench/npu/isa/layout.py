"""Where fixed bits and named fields lie in a word.

A pattern lists them from the highest bit down. `0110` are fixed bits and `0*9` is nine zeros.
A name is a whole field, and `name:5` is the next five bits of one that is split.
"""

from collections.abc import Mapping


class Layout:
    def __init__(self, pattern: str, widths: Mapping[str, int]) -> None:
        self.bits = self.mask = self.fixed = 0
        self.pieces: dict[str, list[tuple[int, int]]] = {}  # shift and width, lowest first
        for token in reversed(pattern.split()):
            if token.startswith("0*"):
                token = "0" * int(token[2:])
            if token.isdigit():
                width = len(token)
                self.mask |= ((1 << width) - 1) << self.bits
                self.fixed |= int(token, 2) << self.bits
            else:
                name, _, part = token.partition(":")
                width = int(part) if part else widths[name]
                self.pieces.setdefault(name, []).append((self.bits, width))
            self.bits += width

    def unpack(self, word: int) -> dict[str, int]:
        codes = {}
        for name, pieces in self.pieces.items():
            code = 0
            for shift, width in reversed(pieces):
                code = code << width | word >> shift & (1 << width) - 1
            codes[name] = code
        return codes

    def pack(self, codes: Mapping[str, int]) -> int:
        word = self.fixed
        for name, pieces in self.pieces.items():
            code = codes[name]
            for shift, width in pieces:
                word |= (code & (1 << width) - 1) << shift
                code >>= width
        return word
