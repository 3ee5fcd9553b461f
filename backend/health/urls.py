from backend.health.checks import views as checks

urlpatterns = [
    *checks.urlpatterns,
]
