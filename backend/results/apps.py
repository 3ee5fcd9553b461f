from django.apps import AppConfig


class ResultsConfig(AppConfig):
    name = "backend.results"

    def ready(self) -> None:
        from backend.results.aggregates import counts, refresh

        refresh.register_builder(counts.retally)
