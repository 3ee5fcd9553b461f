from django.urls import path

from backend.results.views import catalogue, results

urlpatterns = [
    path("results/", results.result_list, name="results"),
    path("results/<uuid:pk>/", results.result_detail, name="result"),
    path("models/", catalogue.model_list, name="models"),
    path("models/<int:pk>/edit/", catalogue.model_edit, name="model_edit"),
    path("firmware/", catalogue.firmware_list, name="firmware_list"),
]
