"""The flags that steer the XRT back end."""

from dataclasses import dataclass

from npubench.errors import InputError

_LONGEST_S = 3600


@dataclass(frozen=True)
class XrtOptions:
    python: str | None = None
    recover_command: str | None = None
    warm_up_s: float = 3  # the clock takes about this long to ramp
    sample_s: float = 0.5  # for one case, beyond the fewest rounds
    timeout_s: float = 10  # for one launch; the driver gives up well before

    def __post_init__(self) -> None:
        for flag, seconds, least in (
            ("--warm-up", self.warm_up_s, 0),
            ("--sample-time", self.sample_s, 0),
            ("--launch-timeout", self.timeout_s, 0.1),
        ):
            if not least <= seconds <= _LONGEST_S:
                raise InputError(
                    f"{flag} must be from {least} to {_LONGEST_S} seconds, not {seconds:g}"
                )
