"""What `tune` found, as a table."""

import logging

import pandas as pd

from npubench.matrix.spelling import fold
from npubench.run.settings import Settings
from npubench.status import FAILURES
from npubench.store.row import to_frame, to_table
from npubench.tuning.tune import tune

_log = logging.getLogger(__name__)


def winners(settings: Settings, minimize: str) -> pd.DataFrame:
    """What the command would print as a doubt becomes a notice."""
    found = tune(settings, fold(minimize))
    for tuned in found:
        if tuned.was_cut_short:
            _log.warning("%s: max_time cut the search short", tuned.best.workload)
        for row in tuned.finalists:
            if row.status in FAILURES:
                _log.warning("Finalist %s failed. %s: %s", row.case_id, row.status, row.detail)
    return to_frame(to_table([tuned.best.cells() for tuned in found]))
