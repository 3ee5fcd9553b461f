"""Celery's configuration, and what beat sends when."""

import os

from celery import Celery
from django.conf import settings

SWEEP = "tunnelbench.sweep"
SWEEP_INTERVAL_S = 3
DELETE_EXPIRED = "tunnelbench.delete_expired"
DELETE_EXPIRED_INTERVAL_S = 600
TEND_SUBSCRIPTIONS = "tunnelbench.tend_subscriptions"
TEND_SUBSCRIPTIONS_INTERVAL_S = 5
TEND_LAB = "tunnelbench.tend_lab"
TEND_LAB_INTERVAL_S = 3
DERIVE = "tunnelbench.derive"
DERIVE_INTERVAL_S = 1
WATCH = "tunnelbench.watch"
DELIVER = "tunnelbench.deliver"
DELIVER_INTERVAL_S = 3
os.environ.setdefault("DJANGO_SETTINGS_MODULE", "backend.config.settings")
app = Celery("tunnelbench")
app.conf.update(
    broker_url=settings.REDIS_URL,
    broker_connection_retry_on_startup=True,
    broker_connection_max_retries=None,
    # A link between sites can die without a word, and a read on it would then never return.
    broker_transport_options={"socket_connect_timeout": 10, "socket_timeout": 10},
    task_routes={
        SWEEP: {"queue": "upkeep"},
        DELETE_EXPIRED: {"queue": "upkeep"},
        TEND_SUBSCRIPTIONS: {"queue": "upkeep"},
        TEND_LAB: {"queue": "upkeep"},
        DERIVE: {"queue": "upkeep"},
        WATCH: {"queue": "upkeep"},
        DELIVER: {"queue": "upkeep"},
    },
    task_ignore_result=True,
    # A prefetched message would wait behind a job that takes hours.
    worker_disable_prefetch=True,
    worker_prefetch_multiplier=1,
    worker_enable_remote_control=False,
    worker_hijack_root_logger=False,
    beat_schedule={
        "sweep": {"task": SWEEP, "schedule": SWEEP_INTERVAL_S},
        "delete-expired": {"task": DELETE_EXPIRED, "schedule": DELETE_EXPIRED_INTERVAL_S},
        "derive": {"task": DERIVE, "schedule": DERIVE_INTERVAL_S},
        "deliver": {"task": DELIVER, "schedule": DELIVER_INTERVAL_S},
        "tend-lab": {"task": TEND_LAB, "schedule": TEND_LAB_INTERVAL_S},
        "tend-subscriptions": {"task": TEND_SUBSCRIPTIONS, "schedule": TEND_SUBSCRIPTIONS_INTERVAL_S},
    },
)
