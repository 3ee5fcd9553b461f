"""Figures worked out ahead of time. All of them can be made again from the results: see results/derived.py."""

from backend.public.models import comparing as comparing
from backend.public.models import ranking as ranking
