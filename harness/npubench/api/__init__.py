"""What the functions of `npubench` do, where they are more than one call."""
