from django.apps import AppConfig


class PublicConfig(AppConfig):
    name = "backend.public"

    def ready(self) -> None:
        """Registers what fills this app's tables."""
        from backend.public.caching.announcing import start_announcing
        from backend.public.keeping import keep_figures
        from backend.results.derived import keep_with

        keep_with(keep_figures)
        start_announcing()
