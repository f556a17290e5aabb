"""Why a compile stops."""


class IllegalError(Exception):
    """The device cannot express what was asked. The message names the limit."""


class VerificationError(Exception):
    """A pass left an invalid program: a fault in the compiler."""
