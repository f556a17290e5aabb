"""AIE2, the core of Phoenix and Hawk Point."""

from npubench.npu.isa.aie2 import memory, multiply, scalar, vector
from npubench.npu.isa.aie2.registers import REGISTERS
from npubench.npu.isa.bundles import InstructionSet

_FORMATS = {
    "0001": ["0*12"],
    "1001": [
        *("vec 00", "00000 lda 01", "00001 st 01", "00010 alu 001"),
        *("00011 mv 1", "00111 ldb 0000001"),
    ],
    "101": [
        *("00000 ldb mv 00", "00001 ldb st 000", "00010 ldb alu 0000", "lda mv 01", "lng 010"),
        *("lda st 110", "lda alu 0011", "st alu 0111", "lda ldb 00001111"),
    ],
    "0011": [
        *("st 0*9 mv 00000000", "0*10 xm X 0000100"),
        *("lda ldb alu 001", "st ldb alu 101", "lda ldb st 11"),
        *("0*5 ldb 0*11 vec 10", "lda 0*8 100 vec 10", "st 0*8 010 vec 10"),
        *("0*10 alu 01 vec 10", "0*5 mv 00110 vec 10"),
    ],
    "1011": [
        *("st ldb 0*10 1 vec 00", "lda st 001001 vec 00", "lda ldb 0*6 11101 vec 00"),
        *("lda mv 00010 vec 00", "st mv 00100 vec 00", "0*5 ldb mv 00110 vec 00"),
        "0*5 xm X vec 01",
        *("lda 0*5 alu 00 vec 10", "st 0*5 alu 01 vec 10", "0*5 ldb 0*5 alu 10 vec 10"),
        *("0*5 ldb 0*5 xm X 0000011", "lda 0*5 xm X 0001011", "st 0*5 xm X 0010011"),
        *("lda st 0*4 mv 00101011", "st ldb 0*9 mv 01101011", "lda ldb 0*9 mv 11101011"),
        "lda st 0*11 alu 111",
    ],
    "0111": [
        *("lda xm X vec 00", "st xm X vec 01", "ldb 0 xm X 1010 vec 10"),
        *("lda st alu 00 vec 10", "st ldb 0*5 alu 01 vec 10", "lda ldb 0*5 alu 11 vec 10"),
        *("lda ldb mv 00010 vec 10", "st ldb mv 00110 vec 10", "lda ldb st 001110 vec 10"),
        *("st ldb 0*5 xm X 0000011", "lda st xm X 0000111", "lda ldb 0*5 xm X 0001011"),
        *("lda ldb st 0*4 mv 00001111", "lda ldb 0*5 alu st 000010011"),
    ],
    "1111": [
        *("lda ldb xm X vec 00", "st ldb xm X vec 01", "lda ldb xm X st 0000111"),
        *("lda ldb alu 00 st vec 10", "lda st 0*15 1 mv vec 10"),
    ],
    "0": ["ldb lda st xm X vec"],
}
_SLOTS = (*scalar.SLOTS, *memory.SLOTS, *vector.SLOTS, *multiply.SLOTS)

INSTRUCTION_SET = InstructionSet(
    "AIE2", REGISTERS, _FORMATS, (form for slot in _SLOTS for form in slot.forms)
)
