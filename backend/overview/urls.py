from django.urls import path

from backend.overview import views

urlpatterns = [
    path("lab/", views.lab, name="lab"),
    path("lab/live/", views.lab_live, name="lab_live"),
    path("lab/acknowledge/", views.alerts_acknowledge, name="alerts_acknowledge"),
    path("devices/<int:pk>/badge/", views.device_badge, name="device_badge"),
]
