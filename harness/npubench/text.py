"""Users' text on its way to a terminal."""


def printable(text: str) -> str:
    """Control characters as escapes, so that a name cannot move the cursor or recolour a table."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


def printable_line(text: str) -> str:
    """Also without line breaks, so that a name cannot pass for a line of ours."""
    return printable(text).replace("\n", "\\n")
