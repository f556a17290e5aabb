"""The expressions of `--filter`, such as `dtype=bf16 and not (shape=512x* or depth_ab>2)`."""

import operator
import re
from collections import deque
from collections.abc import Callable
from fnmatch import fnmatchcase

from npubench.errors import InputError, blame
from npubench.matrix.case import Case
from npubench.matrix.keys import KEYS, PATH_KEYS, Key, as_text
from npubench.matrix.spelling import Number, Numbers, fold, suggestion

Test = Callable[[Case], bool]

_SIGN = r"[!=<>]=|[=<>]"
_NEXT_TERM = rf"[ ,]*[A-Za-z][\w-]*\s*(?:{_SIGN})"
_QUOTED = r"""'[^']*'|"[^"]*\""""
_WORD = r"""[^\s()&|'"=!<>,]+"""
_TOKEN = re.compile(
    rf"""\s*(?:
        (?P<key>[\w-]+) \s* (?P<sign>{_SIGN}) \s*
        (?P<value>{_QUOTED} | {_WORD} (?:,(?!{_NEXT_TERM})\s*{_WORD})*)
        | (?P<text>{_QUOTED} | {_WORD})
        | (?P<mark>[(),!] | &&? | \|\|?)
    )""",
    re.VERBOSE,
)
_CONNECTIVES = {"&": "and", "&&": "and", ",": "and", "|": "or", "||": "or", "!": "not"}
_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_MOST_TOKENS = 200  # which bounds the depth of recursion


def parse_filter(expression: str) -> Test:
    with blame(f"--filter '{expression}'"):
        tokens = _tokens(expression.strip())
        test = _any_of(tokens)
        if tokens:
            raise InputError("a ')' has no '('")
        return test


def _tokens(expression: str) -> deque[str | Test]:
    tokens: deque[str | Test] = deque()
    position = 0
    while position < len(expression):
        token = _TOKEN.match(expression, position)
        if not token:
            rest = expression[position:].strip()
            raise InputError(f"cannot read '{rest}': write KEY=VALUE, or text to look for")
        position = token.end()
        if token["key"]:
            tokens.append(_comparison(fold(token["key"]), token["sign"], token["value"]))
        elif token["mark"]:
            tokens.append(_CONNECTIVES.get(token["mark"], token["mark"]))
        elif (word := token["text"].lower()) in _CONNECTIVES.values():
            tokens.append(word)
        else:
            tokens.append(_mention(word.strip("'\"")))
    if len(tokens) > _MOST_TOKENS:
        raise InputError(f"it is over the limit of {_MOST_TOKENS} terms and signs")
    return tokens


def _any_of(tokens: deque[str | Test]) -> Test:
    options = [_all_of(tokens)]
    while _take(tokens, "or"):
        options.append(_all_of(tokens))
    return lambda case: any(test(case) for test in options)


def _all_of(tokens: deque[str | Test]) -> Test:
    """Terms side by side must all hold, with or without `and`."""
    terms = [_term(tokens)]
    while tokens and tokens[0] not in ("or", ")"):
        _take(tokens, "and")
        terms.append(_term(tokens))
    return lambda case: all(test(case) for test in terms)


def _term(tokens: deque[str | Test]) -> Test:
    if _take(tokens, "not"):
        negated = _term(tokens)
        return lambda case: not negated(case)
    if _take(tokens, "("):
        inner = _any_of(tokens)
        if not _take(tokens, ")"):
            raise InputError("a '(' is not closed")
        return inner
    if not tokens:
        raise InputError("a term such as dtype=bf16 is missing at the end")
    if isinstance(term := tokens.popleft(), str):
        raise InputError(f"a term such as dtype=bf16 is missing before '{term}'")
    return term


def _take(tokens: deque[str | Test], word: str) -> bool:
    is_next = bool(tokens) and tokens[0] == word
    if is_next:
        tokens.popleft()
    return is_next


def _mention(text: str) -> Test:
    """The title holds the name."""
    pattern = f"*{text.replace('[', '[[]')}*"
    return lambda case: any(fnmatchcase(s.lower(), pattern) for s in (case.title, case.case_id))


def _comparison(name: str, sign: str, written: str) -> Test:
    if name not in KEYS:
        raise InputError(f"unknown key '{name}': {suggestion(name, KEYS)}")
    key, is_quoted = KEYS[name], written[0] in "'\""
    text = written[1:-1] if is_quoted else written
    if sign in _ORDERS:
        if not isinstance(key.kind, Number):
            raise InputError(f"{name} is not a number, so it takes only = and !=")
        bound = Number(0).parse(text)
        return lambda case: isinstance(v := case.keys.get(name), int) and _ORDERS[sign](v, bound)
    is_one_tuple = isinstance(key.kind, Numbers) and key.kind.separator == ","
    values = [text] if is_quoted or is_one_tuple else key.kind.split(text)
    patterns = [_pattern(key, value.strip()) for value in values]

    def matches(case: Case) -> bool:
        cell = as_text(key.kind.cell(case.keys[name])).lower() if name in case.keys else None
        found = cell is not None and any(fnmatchcase(cell, pattern) for pattern in patterns)
        return found != (sign == "!=")

    return matches


def _pattern(key: Key, value: str) -> str:
    """Without a wildcard, any spelling that a matrix takes."""
    if "*" not in value and "?" not in value:
        with blame(f"bad {key.name} '{value}'"):
            value = as_text(key.kind.cell(key.kind.parse(value)))
    pattern = value.lower().replace("[", "[[]")
    # A case holds its files' absolute paths.
    return f"*[/\\]{pattern}" if key.name in PATH_KEYS and pattern[0] != "/" else pattern
