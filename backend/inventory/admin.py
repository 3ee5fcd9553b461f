from django.contrib import admin

from backend.inventory.models import Device, Errand, Firmware, HardwareModel, Resource, Testbed

admin.site.register([Device, Errand, Firmware, HardwareModel, Resource, Testbed], view_on_site=False)
