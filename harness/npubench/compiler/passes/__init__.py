"""One file a strategy. A pass is a pure function on a frozen program, or on a frozen schedule."""
