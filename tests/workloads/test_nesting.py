import pytest

from npubench.errors import InputError
from npubench.workloads.parsing import parse


@pytest.mark.parametrize("opening", ["[", "{a = ", "tuple<", "() -> ("])
def test_nesting_that_would_overflow_the_parser_is_refused(opening):
    with pytest.raises(InputError, match="deeper than the limit"):
        parse("func.func @f() attributes {a = " + opening * 200_000)


def test_brackets_in_comments_and_strings_do_not_nest():
    brackets = "(" * 1000
    module = parse(f'// {brackets}\nfunc.func private @f() attributes {{a = "{brackets}"}}')
    assert len(module.body.operations) == 1
