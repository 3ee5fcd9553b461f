from django.urls import path

from backend.inventory.views import follows_merges
from backend.public.leaderboard.views import badge, home, leaderboard

urlpatterns = [
    path("leaderboard/", leaderboard.leaderboard_page, name="leaderboard"),
    path("models/choose/", follows_merges(home.choose_model), name="choose_model"),
    path("models/<int:pk>/badge.svg", follows_merges(badge.badge), name="badge"),
]
