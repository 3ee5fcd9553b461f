from collections import Counter

from backend.common.installation.paths import ROOT

MOST_MODULES = 20


def test_no_source_folder_has_too_many_modules():
    modules = [*(ROOT / "backend").rglob("*.py"), *(ROOT / "workers").rglob("*.py")]
    counts = Counter(str(module.parent.relative_to(ROOT)) for module in modules)
    assert counts["backend/common"]
    assert {folder: count for folder, count in counts.items() if count > MOST_MODULES} == {}
