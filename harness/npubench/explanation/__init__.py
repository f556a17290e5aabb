"""Why a case takes its time."""
