-- The latest revision of each shipped session, as views. First say where the records are:
--   CREATE FUNCTION records AS (part) ->
--       concat('https://BUCKET.s3.amazonaws.com/PREFIX/records/v1/', part, '/*/*/*.parquet');
-- No signature is checked here. Only `lockmount collect` tells a forged batch from a true one.

-- A batch counts once its sessions are there, and they are written last.
-- The columns are named because older batches lack some, which are then null.
CREATE OR REPLACE VIEW sessions AS
SELECT *, toDate(started, 'UTC') AS day, extract(_path, 'host=([^/]+)') AS host
FROM s3(records('sessions'), 'Parquet', '
    id Nullable(String), revision Nullable(Int64), session Nullable(String),
    harness Nullable(String), lock_digest Nullable(String), labels Nullable(String),
    repository Nullable(String), started Nullable(DateTime64(6, \'UTC\')),
    ended Nullable(DateTime64(6, \'UTC\')), exit_code Nullable(Int64), dropped Nullable(Int64),
    abnormal Nullable(Int64), confined Nullable(Int64), hook Nullable(String),
    restarts Nullable(Int64), runs_observed Nullable(Int64), resumed Nullable(Int64),
    resumed_from Nullable(String), commits Nullable(String), model Nullable(String),
    tool_errors Nullable(Int64), interruptions Nullable(Int64), abandoned_loads Nullable(Int64),
    router Nullable(String), router_fixed Nullable(Int64), router_input Nullable(String),
    router_loads Nullable(Int64), router_hits Nullable(Int64), router_saved_tokens Nullable(Int64)')
ORDER BY revision DESC LIMIT 1 BY id
SETTINGS use_hive_partitioning = 0;

CREATE OR REPLACE VIEW offers AS
SELECT * FROM s3(records('offers'), 'Parquet', '
    id Nullable(String), revision Nullable(Int64), slot Nullable(Int64),
    skill Nullable(String), origin Nullable(String), digest Nullable(String),
    label Nullable(String), activation Nullable(String), loads_observed Nullable(Int64),
    layer Nullable(String), set_name Nullable(String), required Nullable(Int64),
    in_scope Nullable(Int64), files Nullable(Int64), catalog_tokens Nullable(Int64),
    body_tokens Nullable(Int64), runs_observed Nullable(Int64), is_linked Nullable(Int64),
    carried Nullable(Int64), unrouted_tokens Nullable(Int64), withheld_tokens Nullable(Int64),
    withheld Nullable(Int64)')
WHERE (id, revision) IN (SELECT id, revision FROM sessions) LIMIT 1 BY id, slot
SETTINGS use_hive_partitioning = 0;

CREATE OR REPLACE VIEW events AS
SELECT * FROM s3(records('events'), 'Parquet', '
    id Nullable(String), revision Nullable(Int64), seq Nullable(Int64),
    time Nullable(DateTime64(6, \'UTC\')),
    event Nullable(String), slot Nullable(Int64), skill Nullable(String),
    digest Nullable(String), path Nullable(String), trigger Nullable(String),
    evidence Nullable(String), turn Nullable(Int64), tokens Nullable(Int64),
    exit_code Nullable(Int64), duration_ms Nullable(Int64), conversation Nullable(Int64),
    egress Nullable(String), abandoned Nullable(Int64), rank Nullable(Int64)')
WHERE (id, revision) IN (SELECT id, revision FROM sessions) LIMIT 1 BY id, seq
SETTINGS use_hive_partitioning = 0;

CREATE OR REPLACE VIEW trials AS
SELECT * FROM s3(records('trials'), 'Parquet')
WHERE (id, revision) IN (SELECT id, revision FROM sessions) LIMIT 1 BY id, trial, origin
SETTINGS use_hive_partitioning = 0;

-- The outcomes that came with a session, and those that collectors have added. Only an added row has
-- `started`. A value that was given wins over one from git, and otherwise the later one does.
-- A null is a removal, and one that was given undoes all before it.
CREATE OR REPLACE VIEW outcomes AS
SELECT id, s.revision AS revision, key, value, is_boolean, recorded, is_derived AS from_git
FROM (
    SELECT id, key, value, is_boolean, recorded, is_derived
    FROM (
        SELECT *, coalesce(from_git, 0) AS is_derived,
            max(if(value IS NULL AND from_git = 0, recorded, NULL)) OVER (PARTITION BY id, key) AS removed
        FROM s3(records('outcomes*'), 'Parquet', '
            id Nullable(String), revision Nullable(Int64), key Nullable(String),
            value Nullable(Float64), is_boolean Nullable(Int64), recorded Nullable(DateTime64(6, \'UTC\')),
            from_git Nullable(Int64), started Nullable(DateTime64(6, \'UTC\'))')
        WHERE started IS NOT NULL OR (id, revision) IN (SELECT id, revision FROM sessions))
    WHERE removed IS NULL OR recorded > removed
    ORDER BY is_derived, recorded DESC LIMIT 1 BY id, key) AS o
JOIN sessions AS s USING (id)
WHERE value IS NOT NULL
SETTINGS use_hive_partitioning = 0;

CREATE OR REPLACE VIEW commits AS
SELECT id, repository, JSONExtract(c, 'branch', 'Nullable(String)') AS branch,
    JSONExtractString(c, 'id') AS commit_id, JSONExtract(c, 'parent', 'Nullable(String)') AS parent_id,
    fromUnixTimestamp64Micro(JSONExtractInt(c, 'time'), 'UTC') AS time,
    JSONExtractBool(c, 'is_certain') AS certain
FROM (SELECT id, repository, arrayJoin(JSONExtractArrayRaw(coalesce(commits, '[]'))) AS c FROM sessions);
