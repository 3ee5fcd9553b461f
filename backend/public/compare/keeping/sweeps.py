"""The size sweeps that predictions are made from. A sweep spans categories, but each of its sizes lies in one."""

from collections.abc import Mapping

from django.db import connection
from django.db.models.expressions import RawSQL

from backend.bench.analysis.cost_model import FEWEST_SIZES
from backend.public.compare.figures import Sample
from backend.public.models.comparing import SizeSweep, SweepPoint
from backend.public.studies.sweeps import LEAST_SIZE_RATIO, Point, points_of
from backend.public.writing import copy_into, take_out

_SUM_UP = """
    INSERT INTO public_sizesweep
        (id, model_id, example_id, sort_date, sizes_bytes, throughputs_bps, has_caveats, measured_by_sender)
    SELECT sweep_id, model_id, (array_agg(newest_id ORDER BY payload_bytes))[1], max(sort_date),
        array_agg(payload_bytes ORDER BY payload_bytes), array_agg(throughput_bps ORDER BY payload_bytes),
        bool_or(has_caveats), bool_or(measured_by_sender)
    FROM public_sweeppoint WHERE sweep_id = ANY(%s) GROUP BY sweep_id, model_id
    HAVING count(*) >= %s AND max(payload_bytes) >= %s * min(payload_bytes)
"""


def keep_sweeps(by_group: Mapping[int, list[Sample]], replaced: RawSQL) -> None:
    old = take_out(SweepPoint, replaced, ["sweep_id"])
    new = [(*point, group_id) for group_id, samples in by_group.items() for point in points_of(samples)]
    copy_into(SweepPoint, [*Point._fields, "group_id"], new)
    ids = list({row[0] for row in [*old, *new]})
    take_out(SizeSweep, RawSQL("id = ANY(%s::bigint[])", [ids]), ["id"])
    with connection.cursor() as cursor:
        cursor.execute(_SUM_UP, [ids, FEWEST_SIZES, LEAST_SIZE_RATIO])
