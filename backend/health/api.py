from ninja import Router

from backend.health.checks.api import router as checks

router = Router()
router.add_router("", checks)
