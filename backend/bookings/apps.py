from django.apps import AppConfig
from django.db.models.signals import pre_delete


class BookingsConfig(AppConfig):
    name = "backend.bookings"

    def ready(self) -> None:
        # Models cannot be imported while apps load.
        from backend.bookings.services import withdraw
        from backend.inventory.models import Device

        def withdraw_deleted(instance: Device, **_: object) -> None:
            withdraw(instance, "deleted")

        pre_delete.connect(withdraw_deleted, sender=Device, weak=False)
