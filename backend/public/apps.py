from django.apps import AppConfig


class PublicConfig(AppConfig):
    name = "backend.public"

    def ready(self) -> None:
        from backend.common import lookups  # noqa: F401
        from backend.public.aggregates import build_figures
        from backend.results.aggregates.refresh import register_builder

        register_builder(build_figures)
