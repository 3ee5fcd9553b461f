from django.apps import AppConfig


class SubmissionsConfig(AppConfig):
    name = "backend.submissions"

    def ready(self) -> None:
        from backend.submissions.moderation.confirmation import keep_confirmations

        keep_confirmations()
