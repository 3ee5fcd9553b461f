from django.apps import AppConfig


class ResultsConfig(AppConfig):
    name = "backend.results"

    def ready(self) -> None:
        from backend.results import derived, evidence, tallies

        derived.keep_with(tallies.retally)
        derived.keep_with(evidence.find_agreements)
