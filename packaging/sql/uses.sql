-- The measures of `lockmount uses`, for DuckDB and ClickHouse alike. Load that engine's file first.

-- What each session did with each slot of its lock.
CREATE OR REPLACE VIEW slot_use AS
SELECT id, slot,
    min(if(event = 'skill_loaded', seq, NULL)) AS first_load,
    max(if(event IN ('skill_file_read', 'skill_script_run'), seq, NULL)) AS last_use,
    max(if(event = 'skill_loaded' AND evidence = 'reported', 1, 0)) AS any_reported,
    max(if("trigger" = 'model', 1, 0)) AS any_model,
    max(if("trigger" = 'person', 1, 0)) AS any_person,
    max(if("trigger" = 'nested', 1, 0)) AS any_nested,
    max(if("trigger" = 'plan_item', 1, 0)) AS any_plan_item,
    max(if("trigger" = 'preload', 1, 0)) AS any_preload,
    max(if("trigger" = 'unknown', 1, 0)) AS any_unknown,
    sum(if(("trigger" NOT IN ('preload', 'plan_item') OR evidence = 'reported') AND tokens > 0, 1, 0)) AS slot_loads,
    sum(if(("trigger" NOT IN ('preload', 'plan_item') OR evidence = 'reported') AND tokens > 0, tokens, 0)) AS slot_tokens,
    sum(if(event = 'skill_file_read', 1, 0)) AS slot_reads,
    sum(if(event = 'skill_script_run', 1, 0)) AS slot_runs,
    sum(if(event = 'skill_script_run' AND exit_code != 0, 1, 0)) AS slot_failures,
    sum(if(event = 'skill_script_run' AND exit_code IS NULL, 1, 0)) AS slot_unknown,
    count(duration_ms) AS slot_timed,
    sum(duration_ms) AS slot_ms,
    max(duration_ms) AS slot_longest
FROM events WHERE slot IS NOT NULL AND event != 'skill_listed' GROUP BY id, slot;

-- What the router's hook sent for each slot, on top of the harness's own catalog.
CREATE OR REPLACE VIEW slot_sent AS
SELECT id, slot, sum(tokens) AS sent_tokens
FROM events WHERE event = 'skill_listed' AND evidence = 'reported' GROUP BY id, slot;

-- One skill in one session. After a refresh it may have had several slots.
CREATE OR REPLACE VIEW offer_use AS
SELECT o.id AS id, o.skill AS skill, o.origin AS origin,
    min(o.loads_observed) AS is_observed,
    -- A resumed conversation may hold a body that nothing is known of.
    min(if(o.activation IN ('preload', 'manual') OR (coalesce(s.resumed, 0) = 1 AND o.carried IS NULL),
           0, o.loads_observed)) * (1 - coalesce(min(o.withheld), 0)) AS is_choice,
    coalesce(min(o.withheld), 0) AS is_withheld,
    max(coalesce(o.carried, 0)) AS was_held,
    argMin(o.in_scope, o.slot) AS is_in_scope,
    -- A batch from before offers had this column has only the session's.
    min(coalesce(o.runs_observed, if(o.files > 0, s.runs_observed, 0))) AS sees_runs,
    argMin(o.catalog_tokens + if(o.activation = 'preload', o.body_tokens, 0), o.slot)
        + coalesce(sum(r.sent_tokens), 0) AS cost,
    max(if(u.first_load > 0, 1, 0)) AS is_loaded,
    max(if(u.first_load > 0 OR u.last_use > 0 OR o.carried = 1, 1, 0)) AS is_used,
    if(max(u.last_use) > min(u.first_load), 1, 0) AS is_followed,
    coalesce(max(u.any_reported), 0) AS is_reported,
    coalesce(max(u.any_model), 0) AS is_model,
    coalesce(max(u.any_person), 0) AS is_person,
    coalesce(max(u.any_nested), 0) AS is_nested,
    coalesce(max(u.any_plan_item), 0) AS is_plan_item,
    coalesce(max(u.any_preload), 0) AS is_preload,
    coalesce(max(u.any_unknown), 0) AS is_unknown,
    coalesce(sum(u.slot_loads), 0) AS n_loads,
    coalesce(sum(u.slot_tokens), 0) AS n_tokens,
    coalesce(sum(u.slot_reads), 0) AS n_reads,
    coalesce(sum(u.slot_runs), 0) AS n_runs,
    coalesce(sum(u.slot_failures), 0) AS n_failures,
    coalesce(sum(u.slot_unknown), 0) AS n_unknown,
    coalesce(sum(u.slot_timed), 0) AS n_timed,
    coalesce(sum(u.slot_ms), 0) AS n_ms,
    max(u.slot_longest) AS longest
FROM offers o
JOIN sessions s ON s.id = o.id
LEFT JOIN slot_use u ON u.id = o.id AND u.slot = o.slot
LEFT JOIN slot_sent r ON r.id = o.id AND r.slot = o.slot
GROUP BY o.id, o.skill, o.origin;

-- To group by harness, day or host, join `offer_use` with `sessions` on `id`.
CREATE OR REPLACE VIEW uses AS
SELECT skill, origin,
    count(*) AS offered,
    sum(1 - is_observed) AS unobserved,
    sum(is_observed * is_withheld) AS withheld,
    sum(is_observed * is_loaded) AS loaded,
    sum(is_observed * was_held * (1 - is_loaded)) AS carried,
    sum(is_observed * is_used) AS used,
    sum(is_choice) AS choosable,
    sum(is_choice * greatest(is_loaded, was_held)) / nullif(sum(is_choice), 0) AS load_rate,
    sum(is_choice * is_used) / nullif(sum(is_choice), 0) AS use_rate,
    sum(is_observed * is_reported) AS reported,
    sum(is_observed * is_model) AS by_model,
    sum(is_observed * is_person) AS by_person,
    sum(is_observed * is_nested) AS by_nested,
    sum(is_observed * is_plan_item) AS by_plan_item,
    sum(is_observed * is_preload) AS by_preload,
    sum(is_observed * is_unknown) AS by_unknown,
    sum(is_choice * is_in_scope) AS in_scope,
    sum(is_choice * is_in_scope * (1 - greatest(is_loaded, was_held))) AS missed,
    sum(is_observed * sees_runs * is_followed)
        / nullif(sum(is_observed * sees_runs * is_loaded), 0) AS follow_through,
    sum(n_reads) AS file_reads,
    sum(1 - sees_runs) AS runs_unobserved,
    sum(n_runs) AS script_runs,
    if(sum(n_runs) > 0 AND sum(n_unknown) = sum(n_runs), NULL, sum(n_failures)) AS script_failures,
    sum(n_unknown) AS script_exits_unknown,
    sum(n_ms) / nullif(sum(n_timed), 0) AS script_mean_ms,
    max(longest) AS script_longest_ms,
    avg(cost) AS tokens_per_session,
    sum(is_observed * n_tokens) / nullif(sum(is_observed * n_loads), 0) AS tokens_per_load,
    sum(cost) AS session_tokens,
    sum(is_observed * n_tokens) AS load_tokens
FROM offer_use GROUP BY skill, origin;
