"""Why bytes cannot be written or read."""


class FieldError(ValueError):
    """The hardware cannot hold a value, or has no such resource."""


class FormatError(ValueError):
    """A binary is truncated, damaged or of another kind."""
