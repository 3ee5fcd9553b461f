from backend.health.checks import views as checks
from backend.health.recovery import urls as recovery

urlpatterns = [
    *checks.urlpatterns,
    *recovery.urlpatterns,
]
