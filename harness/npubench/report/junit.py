"""A run's state as JUnit XML: one test a case, and one for the run where that has a fault."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from npubench.analysis.comparison import STATUS, Finding, Verdict
from npubench.analysis.mismatches import Case, case_of
from npubench.analysis.state import Outcome, RunState
from npubench.report.findings import (
    UNREADABLE_SIDE,
    describe,
    headline,
    remarks,
    side_text,
    title_of,
)
from npubench.store.tables import title
from npubench.text import printable

_TOTALS = {"failures": "failure", "errors": "error", "skipped": "skipped"}


def junit(state: RunState) -> str:
    name = f"npubench: {side_text(state.base)} to {side_text(state.new)}"
    return _suite(name, [*_run_test(state), *_case_tests(state)])


def junit_of_error(reason: str) -> str:
    return _suite("npubench", [_the_run("error", UNREADABLE_SIDE, printable(reason))])


def _suite(name: str, tests: Sequence[Element]) -> str:
    totals = {"tests": str(len(tests))}
    for total, tag in _TOTALS.items():
        totals[total] = str(sum(test.find(tag) is not None for test in tests))
    root = Element("testsuites", totals)
    SubElement(root, "testsuite", totals, name=name).extend(tests)
    indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, encoding="unicode")}\n'


def _run_test(state: RunState) -> Iterator[Element]:
    """For what is no one case's doing."""
    if state.outcome == Outcome.UNREADABLE:
        tag = "error"
    elif state.is_cut_short or state.is_blind:
        tag = "failure"
    elif state.base is None or state.is_own_base or state.not_run:
        tag = "skipped"
    else:
        return
    yield _the_run(tag, headline(state), "\n".join(remarks(state)))


def _the_run(tag: str, message: str, text: str) -> Element:
    test = Element("testcase", classname="npubench", name="the run")
    SubElement(test, tag, message=message).text = text
    return test


def _case_tests(state: RunState) -> Iterator[Element]:
    names = {case_of(row): title(row) for row in state.rows}
    findings: dict[Case, list[Finding]] = defaultdict(list)
    for finding in state.findings:
        names.setdefault(finding.case, title_of(finding))
        findings[finding.case].append(finding)
    has_devices = len({device for *_, device in names}) > 1
    doubts = {*state.ungated, *state.suspects, *state.uncompared, *state.without_base}
    doubts.update(state.intermittent)
    # A case may have a row from each of several machines.
    proven = set(map(case_of, state.ok)) - set(map(case_of, (*state.unchecked, *state.failed)))
    for case, name in sorted(names.items(), key=lambda item: (item[1], item[0])):
        case_id, compiler, device = case
        group = ".".join(filter(None, (compiler, device * has_devices, name)))
        # XML cannot hold control characters, even as escapes.
        test = Element("testcase", classname=printable(group), name=printable(case_id))
        found = findings[case]
        if regressions := _lines([finding for finding in found if finding.regression]):
            SubElement(test, "failure", message="; ".join(regressions)).text = "\n".join(
                regressions
            )
        elif case not in proven or doubts.intersection(found):
            # It does not fail the gate, and it has not passed either.
            reasons = [f for f in found if f.metric == STATUS or f.verdict != Verdict.SAME]
            SubElement(test, "skipped", message="; ".join(_lines(reasons)) or "not checked")
        SubElement(test, "system-out").text = "\n".join(_lines(found))
        yield test


def _lines(findings: Sequence[Finding]) -> list[str]:
    return [f"{finding.verdict}: {describe(finding)}" for finding in findings]
