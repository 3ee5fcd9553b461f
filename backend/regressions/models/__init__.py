from backend.regressions.models.announcements import Announcement, Follower
from backend.regressions.models.regressions import Finding, Recheck, Regression
from backend.regressions.models.subscriptions import Build, Channel, Night, Run, Subscription

__all__ = [
    "Announcement",
    "Build",
    "Channel",
    "Finding",
    "Follower",
    "Night",
    "Recheck",
    "Regression",
    "Run",
    "Subscription",
]
