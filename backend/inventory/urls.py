from django.urls import path

from backend.inventory.views import devices, errands, images, keys, testbeds

urlpatterns = [
    path("devices/", devices.device_list, name="devices"),
    path("devices/add/", devices.device_add, name="device_add"),
    path("devices/<int:pk>/", devices.device_detail, name="device"),
    path("devices/<int:pk>/edit/", devices.device_edit, name="device_edit"),
    path("devices/<int:pk>/confirm/", devices.device_confirm, name="device_confirm"),
    path("devices/<int:pk>/probe/", devices.device_probe, name="device_probe"),
    path("devices/<int:pk>/rescan/", devices.device_rescan, name="device_rescan"),
    path("devices/<int:pk>/clean/", devices.device_clean, name="device_clean"),
    path("devices/<int:pk>/install/", devices.device_install, name="device_install"),
    path("devices/<int:pk>/retire/", devices.device_retire, name="device_retire"),
    path("devices/<int:pk>/bring-back/", devices.device_bring_back, name="device_bring_back"),
    path("devices/<int:pk>/delete/", devices.device_delete, name="device_delete"),
    path("testbeds/", testbeds.testbed_list, name="testbeds"),
    path("testbeds/add/", testbeds.edit_testbed, name="testbed_add"),
    path("testbeds/<int:pk>/", testbeds.testbed_detail, name="testbed"),
    path("testbeds/<int:pk>/edit/", testbeds.edit_testbed, name="testbed_edit"),
    path("testbeds/<int:pk>/check/", testbeds.testbed_check, name="testbed_check"),
    path("testbeds/<int:pk>/delete/", testbeds.testbed_delete, name="testbed_delete"),
    path("keys/", keys.key_page, name="keys"),
    path("keys/begin/", keys.key_begin, name="key_begin"),
    path("keys/abandon/", keys.key_abandon, name="key_abandon"),
    path("keys/switch/", keys.key_switch, name="key_switch"),
    path("keys/retry/", keys.key_retry, name="key_retry"),
    path("images/", images.image_list, name="images"),
    path("images/add/", images.image_add, name="image_add"),
    path("images/<int:pk>/delete/", images.image_delete, name="image_delete"),
    path("errands/<int:pk>/", errands.errand_progress, name="errand_progress"),
    path("errands/<int:pk>/retry/", errands.errand_retry, name="errand_retry"),
]
