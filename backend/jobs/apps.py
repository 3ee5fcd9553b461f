from typing import Any

from django.apps import AppConfig
from django.db import connection
from django.db.migrations.executor import MigrationExecutor
from django.db.models.signals import post_migrate

from backend.inventory.signals import vacating


class JobsConfig(AppConfig):
    name = "backend.jobs"

    def ready(self) -> None:
        post_migrate.connect(_load_presets, sender=self)
        vacating.connect(_vacate)


def _vacate(testbed: Any, **_: Any) -> None:
    from backend.jobs.stranded import vacate  # models cannot be imported while apps load

    vacate(testbed)


def _load_presets(**_: Any) -> None:
    from backend.jobs.plans import load_presets  # models cannot be imported while apps load

    # After a partial migration the tables are not yet those of the models.
    executor = MigrationExecutor(connection)
    if not executor.migration_plan(executor.loader.graph.leaf_nodes()):
        load_presets()
