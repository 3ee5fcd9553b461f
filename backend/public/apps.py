from django.apps import AppConfig


class PublicConfig(AppConfig):
    name = "backend.public"

    def ready(self) -> None:
        """Registers what fills this app's tables."""
        from backend.public.caching.announcing import start_announcing
        from backend.public.comparing.keeping.cases import keep_comparisons
        from backend.public.ranking.keeping import keep_rankings
        from backend.results.derived import keep_with

        keep_with(keep_comparisons)
        keep_with(keep_rankings)
        start_announcing()
