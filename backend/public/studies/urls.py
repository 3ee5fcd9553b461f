from django.urls import path

from backend.public.studies import views

urlpatterns = [
    path("studies/", views.study_list, name="studies"),
    path("studies/<slug:slug>/", views.study_detail, name="study"),
]
