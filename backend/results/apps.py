import pgtrigger
from django.apps import AppConfig


class ResultsConfig(AppConfig):
    name = "backend.results"

    def ready(self) -> None:
        from backend.inventory.models import Firmware, HardwareModel
        from backend.results.aggregates import counts, refresh, triggers

        pgtrigger.register(triggers.model_edit_trigger())(HardwareModel)
        pgtrigger.register(triggers.firmware_edit_trigger())(Firmware)
        refresh.register_builder(counts.build_counts)
