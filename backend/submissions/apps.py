from django.apps import AppConfig
from django.conf import settings
from django.db.models.signals import pre_delete


class SubmissionsConfig(AppConfig):
    name = "backend.submissions"

    def ready(self) -> None:
        from backend.submissions.moderation.confirmation import keep_confirmations
        from backend.submissions.people.services import forget_name

        # An account can be deleted in /admin/ too.
        pre_delete.connect(lambda instance, **_: forget_name(instance), settings.AUTH_USER_MODEL, weak=False)
        keep_confirmations()
