WITH per_offer AS (
    SELECT session, skill,
           max(event = 'skill_loaded') AS was_loaded,
           sum(event = 'skill_file_read') AS reads,
           sum(event = 'skill_script_run') AS runs,
           sum(event = 'skill_script_run' AND coalesce(exit_code, 0) != 0) AS failures
    FROM events
    WHERE in_lock
    GROUP BY session, skill
)
SELECT skill, origin,
       count(*) AS offered,
       sum(NOT loads_observed) AS unobserved,
       sum(was_loaded AND loads_observed) AS loaded,
       avg(was_loaded) FILTER (WHERE loads_observed) AS load_rate,
       sum(reads) AS file_reads,
       sum(runs) AS script_runs,
       sum(failures) AS script_failures
FROM (SELECT session, skill, origin, min(loads_observed) AS loads_observed
      FROM offers GROUP BY session, skill, origin)
JOIN per_offer USING (session, skill)
GROUP BY skill, origin
ORDER BY loaded DESC, skill, origin
