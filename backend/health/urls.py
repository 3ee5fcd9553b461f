from django.urls import path

from backend.health import views

urlpatterns = [
    path("devices/<int:pk>/inspect/", views.device_inspect, name="device_inspect"),
    path("devices/<int:pk>/accept-ports/", views.device_accept_ports, name="device_accept_ports"),
    path("testbeds/<int:pk>/baseline/", views.testbed_baseline, name="testbed_baseline"),
    path("testbeds/<int:pk>/accept-baseline/", views.testbed_accept_baseline, name="testbed_accept_baseline"),
    path("devices/<int:pk>/quarantine/", views.device_quarantine, name="device_quarantine"),
    path(
        "devices/<int:pk>/start-maintenance/", views.device_start_maintenance, name="device_start_maintenance"
    ),
    path("devices/<int:pk>/end-maintenance/", views.device_end_maintenance, name="device_end_maintenance"),
    path("devices/<int:pk>/reboot/", views.device_reboot, name="device_reboot"),
    path("devices/<int:pk>/power-cycle/", views.device_power_cycle, name="device_power_cycle"),
    path("devices/<int:pk>/allow-restarts/", views.device_allow_restarts, name="device_allow_restarts"),
    path("devices/<int:pk>/forbid-restarts/", views.device_forbid_restarts, name="device_forbid_restarts"),
    path("devices/<int:pk>/plug/", views.device_plug, name="device_plug"),
    path("devices/<int:pk>/plug/remove/", views.device_remove_plug, name="device_remove_plug"),
]
