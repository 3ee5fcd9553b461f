from django.urls import path

from backend.public.finder import views

urlpatterns = [path("find/", views.finder_page, name="finder")]
