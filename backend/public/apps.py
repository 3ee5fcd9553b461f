from django.apps import AppConfig


class PublicConfig(AppConfig):
    name = "backend.public"

    def ready(self) -> None:
        """Registers what fills this app's tables."""
        from backend.public.caching.announcing import start_announcing
        from backend.public.keeping import keep_figures
        from backend.results.aggregates.refresh import register_builder

        register_builder(keep_figures)
        start_announcing()
