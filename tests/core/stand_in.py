"""A stand-in for Peano. Its clang records its arguments and yields a fixed ELF file.

To use it, set PEANO_INSTALL_DIR to `install(folder)`.
"""

import struct

from tests.npu.elf_writer import Section, elf_file

CODE = bytes(range(250)) * 2 + b"\xaa\xbb"  # AI Engine code need not end on a word
FRAMES = (32, 192)
_LOADED_CODE = 6

_CLANG = """\
#!/bin/sh
root=$(dirname "$0")/..
if [ "$1" = --version ]; then exec cat "$root/version"; fi
echo "$@" >> "$root/calls"
if [ -s "$root/error" ]; then cat "$root/error" >&2; exit 1; fi
for argument; do
  case $argument in
    *.cc) test -f "$argument" || exit 2 ;;
    -Wl,-T,*) test -f "${argument#-Wl,-T,}" || exit 2 ;;
  esac
  if [ "$previous" = -o ]; then cp "$root/program.elf" "$argument"; fi
  previous=$argument
done
"""


def _uleb128(value):
    return bytes([value]) if value < 128 else bytes([value % 128 + 128]) + _uleb128(value // 128)


def program_elf(code=CODE, frames=FRAMES, more_sections=(), machine=264, entry=0):
    sections = [Section(".text", code, flags=_LOADED_CODE), *more_sections]
    if frames:
        entries = (struct.pack("<I", 16 * i) + _uleb128(size) for i, size in enumerate(frames))
        sections.append(Section(".stack_sizes", b"".join(entries)))
    return elf_file(sections, machine, entry)


def install(folder, elf=None, version="stand-in clang 1", error=""):
    """With `error`, every build prints it and fails."""
    (folder / "bin").mkdir(parents=True, exist_ok=True)
    (folder / "bin" / "clang").write_text(_CLANG)
    (folder / "bin" / "clang").chmod(0o755)
    (folder / "program.elf").write_bytes(program_elf() if elf is None else elf)
    (folder / "version").write_text(version)
    (folder / "error").write_text(error)
    (folder / "calls").touch()
    return folder


def calls(folder):
    """The arguments of each build so far."""
    return [line.split() for line in (folder / "calls").read_text().splitlines()]
