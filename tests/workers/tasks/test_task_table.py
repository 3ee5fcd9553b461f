from django.utils.module_loading import import_string

from workers.tasks.worker import STEPS, app


def test_every_task_that_is_sent_has_steps_that_exist():
    assert {each["task"] for each in app.conf.beat_schedule.values()} | set(app.conf.task_routes) <= set(
        STEPS
    )
    assert all(callable(import_string(step)) for steps in STEPS.values() for step in steps)
