"""A board's ranking by one plain aggregate query over the results, to time the leaderboard against."""

from django.db import connection

FIGURES = {"throughput": "throughput_bps", "packet_rate": "packet_rate_pps", "latency": "rtt_ms"}
# The series are put in order after the votes are cast, so that the patterns run once a group, not once a result.
QUERY = r"""
WITH votes AS (
    SELECT model_id, firmware_series, percentile_cont(0.5) WITHIN GROUP (ORDER BY {figure}) AS vote
    FROM results_result
    WHERE category = %(category)s AND virtual = %(virtual)s AND tuned = %(tuned)s AND {figure} IS NOT NULL
      AND (traffic <> 'udp' OR (conditions ->> 'offered_bps')::float8 IS NOT DISTINCT FROM %(offered_bps)s)
      AND visibility = 'public' AND path_verified IS NOT FALSE
      AND (status = 'ok' OR status = 'partial' AND id NOT IN (
          SELECT result_id FROM jobs_jobresult JOIN jobs_job ON jobs_job.id = job_id
          WHERE state IN ('queued', 'running')))
    GROUP BY model_id, firmware_series, voter
), figures AS (
    SELECT model_id, firmware_series, percentile_cont(0.5) WITHIN GROUP (ORDER BY vote) AS median
    FROM votes GROUP BY model_id, firmware_series
), series AS MATERIALIZED (
    SELECT firmware_series, firmware_series ~* '^(openwrt|lede)' AS is_openwrt,
           regexp_match(firmware_series, ' (\d{{1,4}})(?:\.(\d{{1,4}}))?$')::int[] AS number
    FROM figures GROUP BY firmware_series
), newest AS (
    SELECT DISTINCT ON (model_id) model_id, median FROM figures JOIN series USING (firmware_series)
    ORDER BY model_id, is_openwrt DESC, coalesce(number[1], -1) DESC, coalesce(number[2], 0) DESC,
             firmware_series COLLATE "C" DESC
)
SELECT model_id, median FROM newest ORDER BY median {order}, model_id
"""


def plain_ranking(board, metric="throughput"):
    """Pairs of a model's id and its median, best first. It ignores conditions and evidence, and gives no intervals."""
    query = QUERY.format(figure=FIGURES[metric], order="ASC" if metric == "latency" else "DESC")
    with connection.cursor() as cursor:
        cursor.execute(query, board._asdict() | {"category": board.category.key})
        return cursor.fetchall()
