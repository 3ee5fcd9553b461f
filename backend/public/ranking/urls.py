from django.urls import path

from backend.public.ranking.views import badge, finder, leaderboard, questions

urlpatterns = [
    path("leaderboard/", leaderboard.leaderboard_page, name="leaderboard"),
    path("find/", finder.finder_page, name="finder"),
    path("models/choose/", questions.choose_model, name="choose_model"),
    path("models/<int:pk>/badge.svg", badge.badge, name="badge"),
]
