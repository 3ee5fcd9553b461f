from django.urls import path

from backend.overview import views

urlpatterns = [
    path("lab/", views.lab, name="lab"),
    path("lab/live/", views.lab_live, name="lab_live"),
]
