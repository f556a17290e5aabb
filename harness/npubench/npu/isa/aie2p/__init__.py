"""AIE2P, the core of Strix and Krackan."""

from npubench.npu.isa.aie2p import fifo, memory, multiply, scalar, vector
from npubench.npu.isa.aie2p.registers import REGISTERS
from npubench.npu.isa.bundles import InstructionSet

_FORMATS = {
    "0000": ["0*12"],
    "1000": [
        *("vec 00", "00000 lda 001", "00001 st 001", "00010 alu 001"),
        *("00011 mv 1", "00111 ldb 000001"),
    ],
    "100": [
        *("xm X 00", "lda mv 010", "ldb 000 mv 110", "lda st 00001", "ldb 000 st 01001"),
        *("lda alu 00101", "ldb 000 alu 00011", "st alu 01011", "lda ldb 00000111"),
    ],
    "0010": [
        *("st 0*10 mv 00000000", "lda ldb alu 001", "st ldb alu 101", "lda ldb st 011"),
        *("0*5 ldb 0*10 vec 10", "lda 0*9 100 vec 10", "st 0*9 010 vec 10"),
        *("0*10 alu 01 vec 10", "0*5 mv 00110 vec 10"),
    ],
    "1010": [
        *("st 0 ldb 0*9 1 vec 00", "lda 0 st 0001001 vec 00", "lda 0 ldb 0*5 11101 vec 00"),
        *("lda 0 mv 00010 vec 00", "st 0 mv 00100 vec 00", "0*4 ldb mv 00110 vec 00"),
        "0*5 xm X vec 01",
        *("lda 0*6 alu 00 vec 10", "st 0*6 alu 01 vec 10", "0*4 ldb 0*5 alu 10 vec 10"),
        *("0*4 ldb 0*5 xm X 0000011", "lda 0*6 xm X 0001011", "st 0*6 xm X 0010011"),
        *("lda 0 st 0*5 mv 00101011", "st 0 ldb 0*8 mv 01101011", "lda 0 ldb 0*8 mv 11101011"),
        "lda 0 st 0*12 alu 111",
    ],
    "0110": [
        *("lda 0 xm X vec 00", "st 0 xm X vec 01", "ldb xm X 1010 vec 10"),
        *("lda 0 st 0 alu 00 vec 10", "st ldb 0*5 alu 01 vec 10", "lda ldb 0*5 alu 11 vec 10"),
        *("lda ldb mv 00010 vec 10", "st ldb mv 00110 vec 10", "lda ldb 0 st 001110 vec 10"),
        *("st ldb 0*5 xm X 0000011", "lda 0 st 0 xm X 0000111", "lda ldb 0*5 xm X 0001011"),
        *("lda ldb st 0*5 mv 00001111", "lda ldb 0*5 alu st 0000010011"),
    ],
    "1110": [
        *("lda ldb xm X vec 00", "st ldb xm X vec 01", "lda ldb xm X st 00000111"),
        *("lda ldb alu 00 st 0 vec 10", "lda st 0*17 1 mv vec 10"),
    ],
    "1": ["lda ldb st 0 xm X vec"],
}
_SLOTS = (*scalar.SLOTS, *memory.SLOTS, *fifo.SLOTS, *vector.SLOTS, *multiply.SLOTS)

INSTRUCTION_SET = InstructionSet(
    "AIE2P", REGISTERS, _FORMATS, (form for slot in _SLOTS for form in slot.forms)
)
