"""Why a simulation stops."""


class SimulationError(Exception):
    """The binary does something that would hang or corrupt an NPU."""


class DeadlockError(SimulationError):
    """The control code waits for ever. The message says who waits for whom."""


class UnmodelledError(SimulationError):
    """The binary uses a feature that the simulator does not model."""


class LimitError(UnmodelledError):
    """The binary asks for more time or memory than the simulator gives a launch."""


class CannotRunError(UnmodelledError):
    """A core's program holds something that the interpreter does not execute."""


class NotSampledError(Exception):
    """The cores' code is not shown to be a plain matmul, so it has to be executed."""


class UnboundError(UnmodelledError):
    """Nothing that the simulator can see says what a core does. The binary may well be right."""
