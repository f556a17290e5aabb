import pytest

from npubench.store.spreadsheet import HeaderRule, read_cells

RULE = HeaderRule(str.lower, lambda names: "case_id" in names, "the column case_id")


@pytest.mark.parametrize("label", ["Total", "SUM", "Average:", " mean "])
def test_a_spreadsheets_total_is_not_read_as_a_case(label):
    text = f"case_id,latency_us\ntotal-a,1\n\nb,2\n{label},3\n"
    _, rows = read_cells(text.encode(), RULE)
    assert [row["case_id"] for row in rows.values()] == ["total-a", "b"]
