from backend.notifications.outbox import deliver_due

__all__ = ["deliver_due"]
