"""A Dask cluster in this process, on 127.0.0.1 alone."""

import logging

from distributed import LocalCluster

ANY_PORT = "127.0.0.1:0"


def loopback_cluster(workers, **options):
    return LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        processes=False,
        host="127.0.0.1",
        dashboard_address=ANY_PORT,
        worker_dashboard_address=ANY_PORT,
        scheduler_kwargs={"dashboard": False, "dashboard_address": ANY_PORT},
        memory_limit=0,
        silence_logs=logging.ERROR,
        **{"protocol": "tcp://", **options},
    )
