"""What an application needs to run a design: its binaries, a manifest and two host programs."""
