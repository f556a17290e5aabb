"""Turns the fields of `Settings` into a command's arguments and flags."""

from collections.abc import Callable
from inspect import Parameter, signature
from pathlib import Path
from typing import Annotated, Any, get_args, get_type_hints

from typer import Argument, Option

from npubench.matrix.compilers import parse_compilers
from npubench.run.settings import FLAGS, Settings, flag_name

REQUIRED = Parameter.empty

Command = Callable[..., None]

_REPEATABLE = ("set", "case", "filter", "compiler")
_ANNOTATIONS = get_type_hints(Settings)


def _declaration(name: str) -> Any:
    flag = FLAGS[name]
    if name == "matrix":
        return Argument(metavar=flag.metavar, help=flag.help)
    return Option(flag_name(name), metavar=flag.metavar, help=flag.help)


# For commands that run no case.
Gate = Annotated[
    list[str] | None,
    Option(
        metavar="METRIC,...",
        help="What may fail the comparison, or 'none'.  "
        "[default: latency,instructions,control_words,status,missing]",
    ),
]
SheetDevice = Annotated[
    str | None, Option("--device", metavar="NAME", help="The device of rows that name none.")
]
SheetDtype = Annotated[
    str | None, Option("--dtype", metavar="TYPE", help="The input type of rows that name none.")
]
Results = Annotated[Path, _declaration("results")]
Output = Annotated[Path | None, _declaration("output")]
XrtPython = Annotated[str | None, _declaration("xrt_python")]


def with_settings(*names: str, **other_defaults: object) -> Callable[[Command], Command]:
    """Gives a command these fields of `Settings`, which it then gets as its first argument."""

    def decorate(command: Command) -> Command:
        defaults = {name: getattr(Settings, name) for name in names} | other_defaults

        def wrapper(**arguments: Any) -> None:
            given = {name: _parsed(name, arguments.pop(name)) for name in defaults}
            command(Settings(**given), **arguments)

        _, *own = signature(command).parameters.values()
        parameters = [
            *(parameter.replace(kind=Parameter.KEYWORD_ONLY) for parameter in own),
            *(_parameter(name, defaults[name]) for name in FLAGS if name in defaults),
        ]
        wrapper.__doc__ = command.__doc__
        wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        vars(wrapper)["__signature__"] = signature(command).replace(parameters=parameters)
        return wrapper

    return decorate


def _parameter(name: str, default: object) -> Parameter:
    options = get_args(_ANNOTATIONS[name]) or (_ANNOTATIONS[name],)
    kind: Any = options[0]
    if name in _REPEATABLE:
        kind, default = list[str], None
    elif kind is bool:
        default = False
    annotation = Annotated[kind | None if default is None else kind, _declaration(name)]  # type: ignore[valid-type]
    return Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


def _parsed(name: str, typed: Any) -> Any:
    if name == "set":
        from npubench.matrix.reading import parse_assignments

        return parse_assignments(typed or ())
    if name == "compiler":
        return parse_compilers(typed or ())
    if name in _REPEATABLE:
        return typed or ()
    return not typed if getattr(Settings, name) is True else typed
