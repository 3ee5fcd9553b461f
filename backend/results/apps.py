from django.apps import AppConfig


class ResultsConfig(AppConfig):
    name = "backend.results"

    def ready(self) -> None:
        from backend.results import derived, tallies

        derived.keep_with(tallies.retally)
