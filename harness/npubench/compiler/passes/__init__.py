"""One file a strategy. A pass is a pure function from a frozen program to a frozen program."""
