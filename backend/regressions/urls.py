from django.urls import path
from django.views.decorators.http import require_safe

from backend.inventory.views import follows_merges
from backend.regressions.alerts.announcements import Announcements
from backend.regressions.alerts.views import regressions, releases, webhooks
from backend.regressions.subscriptions import views

urlpatterns = [
    path("subscriptions/", views.subscription_list, name="subscriptions"),
    path("subscriptions/add/", views.edit_subscription, name="subscription_add"),
    path("subscriptions/<int:pk>/", views.subscription_detail, name="subscription"),
    path("subscriptions/<int:pk>/edit/", views.edit_subscription, name="subscription_edit"),
    path("subscriptions/<int:pk>/run/", views.run_now, name="subscription_run"),
    path("subscriptions/<int:pk>/pause/", views.pause, name="subscription_pause"),
    path("subscriptions/<int:pk>/resume/", views.resume, name="subscription_resume"),
    path("subscriptions/<int:pk>/profile/", views.choose_profile, name="subscription_profile"),
    path("subscriptions/<int:pk>/delete/", views.delete_subscription, name="subscription_delete"),
    path("regressions/", follows_merges(regressions.regression_list), name="regressions"),
    path("regressions/feed.atom", require_safe(Announcements()), name="regressions_feed"),
    path("regressions/follow/", regressions.regressions_follow, name="regressions_follow"),
    path("regressions/<int:pk>/", regressions.regression_detail, name="regression"),
    path("regressions/<int:pk>/accept/", regressions.regression_accept, name="regression_accept"),
    path("regressions/<int:pk>/retry/", regressions.regression_retry, name="regression_retry"),
    path("regressions/webhooks/", webhooks.webhooks, name="webhooks"),
    path("regressions/webhooks/<int:pk>/test/", webhooks.webhook_test, name="webhook_test"),
    path("regressions/webhooks/<int:pk>/secret/", webhooks.webhook_secret, name="webhook_secret"),
    path("regressions/webhooks/<int:pk>/delete/", webhooks.webhook_delete, name="webhook_delete"),
    path("releases/", releases.release_list, name="releases"),
    path("releases/<str:version>/", releases.release_detail, name="release"),
]
