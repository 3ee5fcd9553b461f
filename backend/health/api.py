from ninja import Router

from backend.health.checks.api import router as checks
from backend.health.recovery.api import router as recovery

router = Router()
router.add_router("", checks)
router.add_router("", recovery)
