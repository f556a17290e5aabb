"""MLIR's textual pass pipelines: reading, editing and writing them."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

HEADING = "Using AMDAIE pass pipeline:"

_NESTING = ("builtin.module", "hal.executable", "hal.executable.variant")
# A pass without a command-line name is printed as its C++ class, which may hold any bracket.
_NAME = re.compile(r"\s*(unknown<.*?>(?=\s*(?:[,){]|$))|[\w.:-]+)[ \t]*")
_OPTION_MARKS = re.compile(r"""[{}]|"[^"]*"|'[^']*'""")
_COMMA, _CLOSE = re.compile(r"\s*,"), re.compile(r"\s*\)")


class PipelineError(ValueError):
    """The text is no pipeline, or lacks what an edit needs."""


@dataclass(frozen=True)
class MlirPass:
    name: str
    options: str = ""  # as printed, braces included

    def __str__(self) -> str:
        return self.name + self.options

    def option(self, name: str) -> str | None:
        found = _option(name).search(self.options)
        return found[1] if found else None

    def with_option(self, name: str, value: str) -> "MlirPass":
        if self.option(name) is None:
            raise PipelineError(f"its pass {self.name} has no option {name}")
        return replace(self, options=_option(name).sub(f"{name}={value}", self.options))


@dataclass(frozen=True)
class PassPipeline:
    """Passes that run on each operation named `anchor`."""

    anchor: str
    steps: tuple["MlirPass | PassPipeline", ...]

    def __str__(self) -> str:
        return f"{self.anchor}({','.join(map(str, self.steps))})"

    def passes(self) -> Iterator[MlirPass]:
        for step in self.steps:
            yield from step.passes() if isinstance(step, PassPipeline) else [step]

    def find(self, name: str) -> MlirPass | None:
        return next((step for step in self.passes() if step.name == name), None)

    def edited(self, edit: Callable[[MlirPass], MlirPass | None]) -> "PassPipeline":
        """None drops a pass, and with it a nest that has no other."""
        steps = (s.edited(edit) if isinstance(s, PassPipeline) else edit(s) for s in self.steps)
        kept = (s for s in steps if s and (isinstance(s, MlirPass) or s.steps))
        return PassPipeline(self.anchor, tuple(kept))


def read_pipeline(text: str) -> PassPipeline:
    """From a compiler's debug output or the bare text, nested so that iree-opt can run it."""
    text = text.split(HEADING, 1)[-1]
    try:
        steps, _ = _steps(text, 0)
    except RecursionError:
        raise PipelineError("it is nested too deeply") from None
    top = steps[0]
    if len(steps) == 1 and isinstance(top, PassPipeline):
        inner = top.steps[0] if top.steps else None
        if (
            top.anchor == _NESTING[0]
            and isinstance(inner, PassPipeline)
            and inner.anchor == _NESTING[1]
        ):
            return top
        if top.anchor in (_NESTING[2], "any"):
            steps = top.steps
    elif all(isinstance(step, MlirPass) for step in steps):
        raise PipelineError(f"it must start with {_NESTING[2]}(, and not with '{top}'")
    return PassPipeline(
        _NESTING[0], (PassPipeline(_NESTING[1], (PassPipeline(_NESTING[2], steps),)),)
    )


def _option(name: str) -> re.Pattern[str]:
    return re.compile(rf"(?<=[{{\s]){re.escape(name)}=([^\s}}]*)")


def _steps(text: str, at: int) -> tuple[tuple[MlirPass | PassPipeline, ...], int]:
    """A list with commas, and where it ends."""
    steps = []
    while True:
        step, at = _step(text, at)
        steps.append(step)
        if not (comma := _COMMA.match(text, at)):
            return tuple(steps), at
        at = comma.end()


def _step(text: str, at: int) -> tuple[MlirPass | PassPipeline, int]:
    if not (name := _NAME.match(text, at)):
        raise _expected("a pass", text, at)
    at = name.end()
    if text.startswith("{", at):
        end = _end_of_options(text, at)
        return MlirPass(name[1], text[at:end]), end
    if not text.startswith("(", at):
        return MlirPass(name[1]), at
    steps, at = ((), at + 1) if _CLOSE.match(text, at + 1) else _steps(text, at + 1)
    if not (close := _CLOSE.match(text, at)):
        raise _expected("')'", text, at)
    return PassPipeline(name[1], steps), close.end()


def _end_of_options(text: str, at: int) -> int:
    depth = 0
    for mark in _OPTION_MARKS.finditer(text, at):
        depth += {"{": 1, "}": -1}.get(mark[0], 0)
        if not depth:
            return mark.end()
    raise _expected("'}'", text, len(text))


def _expected(what: str, text: str, at: int) -> PipelineError:
    rest = text[at:].strip()
    return PipelineError(f"expected {what} at {repr(rest[:40]) if rest else 'the end'}")
