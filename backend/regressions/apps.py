from django.apps import AppConfig


class RegressionsConfig(AppConfig):
    name = "backend.regressions"

    def ready(self) -> None:
        # Models cannot be imported while apps load.
        from backend.inventory.services import images
        from backend.regressions.detection import needed_images

        images.protect("needed for the next comparison", needed_images.needed_for_comparing)
        images.protect("needed by an open regression", needed_images.needed_by_regressions)
