from django.urls import path

from backend.regressions.subscriptions import views

urlpatterns = [
    path("subscriptions/", views.subscription_list, name="subscriptions"),
    path("subscriptions/add/", views.edit_subscription, name="subscription_add"),
    path("subscriptions/<int:pk>/", views.subscription_detail, name="subscription"),
    path("subscriptions/<int:pk>/edit/", views.edit_subscription, name="subscription_edit"),
    path("subscriptions/<int:pk>/run/", views.run_now, name="subscription_run"),
    path("subscriptions/<int:pk>/pause/", views.set_active, {"is_active": False}, name="subscription_pause"),
    path("subscriptions/<int:pk>/resume/", views.set_active, {"is_active": True}, name="subscription_resume"),
    path("subscriptions/<int:pk>/profile/", views.choose_profile, name="subscription_profile"),
    path("subscriptions/<int:pk>/delete/", views.delete_subscription, name="subscription_delete"),
]
