"""`python -m npubench`."""

from npubench.cli import main

main()
