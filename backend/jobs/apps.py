from typing import Any

from django.apps import AppConfig
from django.conf import settings
from django.db.models.signals import post_migrate, post_save, pre_delete

from backend.common.migration_state import difference
from backend.inventory.signals import vacating


class JobsConfig(AppConfig):
    name = "backend.jobs"

    def ready(self) -> None:
        post_migrate.connect(_load_presets, sender=self)
        vacating.connect(_vacate)
        post_save.connect(_account_saved, sender=settings.AUTH_USER_MODEL)
        pre_delete.connect(_stop_work, sender=settings.AUTH_USER_MODEL)


def _account_saved(instance: Any, created: bool, update_fields: Any, **_: Any) -> None:
    is_member = instance.is_active and instance.may_use_lab
    if not (created or is_member or update_fields == {"last_login"}):
        _stop_work(instance)


def _stop_work(instance: Any, **_: Any) -> None:
    """A deleted account's jobs would otherwise run as the lab's own, with no quota."""
    from backend.jobs.services import stop_work_of  # models cannot be imported while apps load

    stop_work_of(instance._meta.model.objects.filter(pk=instance.pk))


def _vacate(testbed: Any, **_: Any) -> None:
    from backend.jobs.scheduler.stranded import vacate  # models cannot be imported while apps load

    vacate(testbed)


def _load_presets(**_: Any) -> None:
    from backend.jobs.plans.services import load_presets  # models cannot be imported while apps load

    # After a partial migration the tables are not yet those of the models.
    if not difference().lacking:
        load_presets()
