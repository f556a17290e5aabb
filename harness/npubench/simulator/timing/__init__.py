"""What the work of a launch costs under a profile."""
