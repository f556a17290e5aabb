"""A comparison as JUnit XML: one test a case, which fails if the case regressed."""

from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from npubench.analysis.comparison import Finding
from npubench.report.findings import describe
from npubench.text import printable


def junit(base: str, new: str, findings: Sequence[Finding]) -> str:
    cases: dict[tuple[str, str, str], list[Finding]] = {}
    for finding in findings:
        cases.setdefault((finding.name, finding.case_id, finding.compiler), []).append(finding)
    failures = sum(any(finding.regression for finding in found) for found in cases.values())
    totals = {"tests": str(len(cases)), "failures": str(failures), "errors": "0"}
    root = Element("testsuites", totals)
    # XML cannot hold control characters, even as escapes.
    suite = SubElement(root, "testsuite", totals, name=printable(f"npubench: {base} to {new}"))
    for (name, case_id, compiler), found in sorted(cases.items()):
        group = ".".join(filter(None, (compiler, name)))
        test = SubElement(suite, "testcase", classname=printable(group), name=printable(case_id))
        if regressions := [_line(finding) for finding in found if finding.regression]:
            failure = SubElement(test, "failure", message="; ".join(regressions))
            failure.text = "\n".join(regressions)
        SubElement(test, "system-out").text = "\n".join(map(_line, found))
    indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, encoding="unicode")}\n'


def _line(finding: Finding) -> str:
    return printable(f"{finding.verdict}: {describe(finding)}")
