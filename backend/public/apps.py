from django.apps import AppConfig


class PublicConfig(AppConfig):
    name = "backend.public"

    def ready(self) -> None:
        """Registers what fills this app's tables."""
