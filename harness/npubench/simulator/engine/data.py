"""Moves the words of a stream, following each end's descriptor."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from npubench.simulator.engine.events import halt
from npubench.simulator.engine.jit import Record, compiled
from npubench.simulator.engine.state import CHUNK_WORDS, Stop, Work

_VECTOR_WORDS = 16  # a shorter run does not repay the set-up of a vectorised loop
_ONE, _TWO, _THREE = np.uint64(1), np.uint64(2), np.uint64(3)


@compiled
def word_at(descriptor: Record, position: int) -> int:
    """The offset of the word that a descriptor visits at this position."""
    row, index0 = divmod(position, descriptor.wrap0)
    plane, index1 = divmod(row, descriptor.wrap1)
    index3, index2 = divmod(plane, descriptor.wrap2)
    inner = index0 * descriptor.step0 + index1 * descriptor.step1
    return int(inner + index2 * descriptor.step2 + index3 * descriptor.step3)


@compiled
def copy_words(target: NDArray[Any], to: int, source: NDArray[Any], start: int, count: int) -> None:
    # Unsigned indices spare numba its test for negative ones, so the loop vectorises.
    for index in range(count):
        target[np.uint64(to + index)] = source[np.uint64(start + index)]


@compiled
def _copy_rows(
    target: Any, to: int, to_step: int, source: Any, start: int, step: int, rows: int, words: int
) -> None:
    """Rows of 2 or 4 words. Reading all of one before writing any makes it a single move."""
    for row in range(rows):
        here, there = np.uint64(to + row * to_step), np.uint64(start + row * step)
        first, second = source[there], source[there + _ONE]
        if words == 2:
            target[here], target[here + _ONE] = first, second
        else:
            third, fourth = source[there + _TWO], source[there + _THREE]
            target[here], target[here + _ONE] = first, second
            target[here + _TWO], target[here + _THREE] = third, fourth


@compiled
def _walk(state: Record, work: Work, agent: int, position: int, count: int, reading: bool) -> None:
    """Reads words into the chunk, or writes them from it."""
    channel = state.channels[agent]
    descriptor = work.descriptors[channel.descriptor]
    memory = work.host if descriptor.in_host else state.memory[:]
    chunk = state.chunk[:]
    tracks = not (descriptor.in_host or descriptor.tracked)
    wrap0, step0 = descriptor.wrap0, descriptor.step0
    moves_blocks = step0 == 1 and (wrap0 == 2 or wrap0 == 4) and not tracks  # as a kernel's are
    done = 0
    while done < count:
        row, index0 = divmod(position + done, wrap0)
        row_start = channel.address + word_at(descriptor, row * wrap0)
        rows = descriptor.wrap1 - row % descriptor.wrap1
        if moves_blocks and not index0 and count - done >= wrap0:
            rows = min(rows, (count - done) // wrap0)
            if reading:
                _copy_rows(chunk, done, wrap0, memory, row_start, descriptor.step1, rows, wrap0)
            else:
                _copy_rows(memory, row_start, descriptor.step1, chunk, done, wrap0, rows, wrap0)
            done += rows * wrap0
            continue
        for _ in range(rows):
            words = min(wrap0 - index0, count - done)
            start = row_start + index0 * step0
            if step0 != 1 or words < _VECTOR_WORDS:
                for index in range(words):
                    here, there = np.uint64(done + index), np.uint64(start + index * step0)
                    if reading:
                        chunk[here] = memory[there]
                    else:
                        memory[there] = chunk[here]
            elif reading:
                copy_words(chunk, done, memory, start, words)
            else:
                copy_words(memory, start, chunk, done, words)
            if tracks:
                for word in range(start, start + words * step0, step0):
                    if not reading:
                        state.written[word] = 1
                    elif not state.written[word]:
                        halt(state, Stop.UNWRITTEN.value, agent, word)
            done += words
            if done == count:
                break
            row_start += descriptor.step1
            index0 = 0


@compiled
def _read_padded(state: Record, descriptor: Record, agent: int, position: int, count: int) -> None:
    """Reads words into the chunk. A position counts the padding too."""
    done = 0
    while done < count:
        row, column = divmod(position + done, descriptor.span0)
        plane, index1 = divmod(row, descriptor.span1)
        index3, index2 = divmod(plane, descriptor.span2)
        index1, index2 = index1 - descriptor.before1, index2 - descriptor.before2
        has_data = 0 <= index1 < descriptor.wrap1 and 0 <= index2 < descriptor.wrap2
        row_start = state.channels[agent].address + index1 * descriptor.step1
        row_start += index2 * descriptor.step2 + index3 * descriptor.step3
        first = column - descriptor.before0
        for index0 in range(first, first + min(descriptor.span0 - column, count - done)):
            state.chunk[done] = descriptor.pad_value
            if has_data and 0 <= index0 < descriptor.wrap0:
                word = row_start + index0 * descriptor.step0
                state.chunk[done] = state.memory[word]
                if not state.written[word]:
                    halt(state, Stop.UNWRITTEN.value, agent, word)
            done += 1


@compiled
def move_segment(state: Record, work: Work, source_id: int) -> None:
    source = state.channels[source_id]
    for start in range(0, source.segment, CHUNK_WORDS):
        count = min(CHUNK_WORDS, source.segment - start)
        for end in range(-1, source.sink_count):
            agent = source_id if end < 0 else source.sinks[end]
            channel = state.channels[agent]
            descriptor = work.descriptors[channel.descriptor]
            if channel.header_due:
                state.chunk[0] = descriptor.header
            elif descriptor.padded:
                _read_padded(state, descriptor, agent, channel.moved + start, count)
            else:
                _walk(state, work, agent, channel.moved + start, count, end < 0)
