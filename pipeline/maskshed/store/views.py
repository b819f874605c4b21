"""The SQL of the views that are derived from the tables. docs/store.md describes their columns."""

# A frame is on screen until the next one, which matters at a variable frame rate.
_VISIBLE = """
    SELECT masks.* EXCLUDE (rle),
        CASE WHEN lead(frame) OVER object = frame + 1 THEN lead(time_s) OVER object
            WHEN frame = shots.last_frame THEN shots.end_s
            ELSE time_s + (shots.end_s - shots.start_s) / (shots.last_frame - shots.first_frame + 1)
        END AS end_s,
        CASE WHEN lag(frame) OVER object = frame - 1 THEN sqrt(
            (centroid_x - lag(centroid_x) OVER object) ** 2 + (centroid_y - lag(centroid_y) OVER object) ** 2
        ) END AS step,
        time_s - lag(time_s) OVER object AS step_s
    FROM masks JOIN shots USING (video_id, shot)
    WINDOW object AS (PARTITION BY video_id, shot, object_id ORDER BY frame)
    QUALIFY area > 0
"""

# An empty mask may be the wrong one.
_WEAKEST = """
    SELECT video_id, shot, object_id, min(confidence) AS min_confidence,
        arg_min(frame, (confidence, frame)) AS weakest_frame
    FROM masks GROUP BY video_id, shot, object_id
"""

TRACKS = f"""
    SELECT video_id, shot, object_id, min(label) AS label,
        min(frame) AS first_frame, max(frame) AS last_frame,
        min(time_s) AS first_seen_s, max(time_s) AS last_seen_s,
        count(*) AS frames_visible, round(sum(end_s - time_s), 6) AS visible_s,
        avg(area) AS mean_area,
        coalesce(sum(step), 0) AS path_length,
        sum(step) / nullif(sum(step_s) FILTER (step IS NOT NULL), 0) AS speed,
        avg(confidence) AS mean_confidence, min(min_confidence) AS min_confidence,
        min(weakest_frame) AS weakest_frame
    FROM ({_VISIBLE}) JOIN ({_WEAKEST}) USING (video_id, shot, object_id)
    GROUP BY video_id, shot, object_id
"""

ZONE_VIDEOS = r"""
    WITH names AS (
        SELECT video_id, nfc_normalize(unnest([video_id, regexp_replace(video_id, '\.\w+$', '')])) AS name
        FROM videos
    )
    SELECT number, video_id FROM zones JOIN names ON name = video
    UNION
    SELECT number, video_id FROM (FROM zones WHERE regexp_matches(video, '[*?]'))
    JOIN names ON name GLOB video
"""

# A point is inside when a ray from it crosses an odd number of edges. Sightings that follow one another
# in a zone differ from their rank in that zone by a constant, which names the visit.
ZONE_VISITS = f"""
    WITH sightings AS (
        SELECT *, row_number() OVER (PARTITION BY video_id, shot, object_id ORDER BY frame) AS sighting
        FROM ({_VISIBLE})
    ), placed AS (
        SELECT sightings.*, zone, edges,
            if(anchor = 'bottom', (x0 + x1) / 2, centroid_x) AS x,
            if(anchor = 'bottom', y1 - 0.5, centroid_y) AS y
        FROM sightings JOIN zone_videos USING (video_id) JOIN zones USING (number)
    ), inside AS (
        SELECT *,
            sighting - dense_rank() OVER (PARTITION BY video_id, shot, object_id, zone ORDER BY frame) AS stay
        FROM placed
        WHERE len(list_filter(edges, lambda e: (e[2] > y) != (e[4] > y)
            AND x < e[1] + (y - e[2]) * (e[3] - e[1]) / (e[4] - e[2]))) % 2 = 1
    )
    SELECT video_id, shot, object_id, min(label) AS label, zone,
        min(frame) AS first_frame, max(frame) AS last_frame,
        min(time_s) AS enter_s, max(end_s) AS leave_s, round(max(end_s) - min(time_s), 6) AS duration_s
    FROM inside
    GROUP BY video_id, shot, object_id, zone, stay
"""

# A frame in which a search found nothing has no row in `masks`. Here it has one, with no object.
EXAMINED = """
    FROM masks
    UNION ALL BY NAME
    SELECT video_id, shot, frame,
        start_s + (frame - first_frame) * (end_s - start_s) / (last_frame - first_frame + 1) AS time_s
    FROM (
        SELECT *, unnest(range(first_frame, last_frame + 1))::INTEGER AS frame
        FROM shots SEMI JOIN (FROM videos WHERE discovered) USING (video_id)
    ) ANTI JOIN masks USING (video_id, frame)
"""
