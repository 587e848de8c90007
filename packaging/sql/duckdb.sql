-- The latest revision of each shipped session, as views. First say where the records are:
--   SET VARIABLE records = 's3://BUCKET/PREFIX/records/v1';
-- No signature is checked here. Only `lockmount collect` tells a forged batch from a true one.

CREATE OR REPLACE MACRO shipped(part) AS TABLE
SELECT * FROM read_parquet(getvariable('records') || '/' || part || '/*/*/*.parquet',
                           union_by_name = true,
                           hive_partitioning = true, hive_types = {day: DATE, host: VARCHAR});

-- A batch counts once its sessions are there, and they are written last.
-- Older batches lack some columns. An empty table adds those, even if no batch has them yet.
CREATE OR REPLACE VIEW sessions AS
SELECT DISTINCT ON (id) *
FROM (FROM shipped('sessions') UNION ALL BY NAME
      SELECT NULL::BIGINT AS resumed, NULL::VARCHAR AS resumed_from, NULL::VARCHAR AS commits, NULL::VARCHAR AS model,
             NULL::BIGINT AS tool_errors, NULL::BIGINT AS interruptions, NULL::BIGINT AS abandoned_loads,
             NULL::VARCHAR AS router, NULL::BIGINT AS router_fixed, NULL::VARCHAR AS router_input,
             NULL::BIGINT AS router_loads, NULL::BIGINT AS router_hits, NULL::BIGINT AS router_saved_tokens
      WHERE false)
ORDER BY id, revision DESC;

CREATE OR REPLACE VIEW offers AS
SELECT DISTINCT ON (id, slot) *
FROM (FROM shipped('offers') UNION ALL BY NAME
      SELECT NULL::BIGINT AS runs_observed, NULL::BIGINT AS is_linked, NULL::BIGINT AS carried,
             NULL::BIGINT AS unrouted_tokens, NULL::BIGINT AS withheld_tokens, NULL::BIGINT AS withheld
      WHERE false)
SEMI JOIN sessions USING (id, revision);

CREATE OR REPLACE VIEW events AS
SELECT DISTINCT ON (id, seq) *
FROM (FROM shipped('events') UNION ALL BY NAME
      SELECT NULL::BIGINT AS conversation, NULL::VARCHAR AS egress, NULL::BIGINT AS abandoned, NULL::BIGINT AS rank
      WHERE false)
SEMI JOIN sessions USING (id, revision);

CREATE OR REPLACE VIEW trials AS
SELECT DISTINCT ON (id, trial, origin) * FROM shipped('trials') SEMI JOIN sessions USING (id, revision);

-- The outcomes that came with a session, and those that collectors have added. Only an added row has
-- `started`. A value that was given wins over one from git, and otherwise the later one does.
-- A null is a removal, and one that was given undoes all before it.
CREATE OR REPLACE VIEW outcomes AS
SELECT id, sessions.revision, key, value, is_boolean, recorded, from_git, sessions.day, sessions.host
FROM (
    SELECT DISTINCT ON (id, key) id, key, value, is_boolean, recorded, from_git
    FROM (
        SELECT o.id, key, value, is_boolean, recorded, coalesce(o.from_git, 0) AS from_git,
            max(if(value IS NULL AND o.from_git = 0, recorded, NULL)) OVER (PARTITION BY o.id, key) AS removed
        FROM (FROM shipped('outcomes*') UNION ALL BY NAME
              SELECT NULL::BIGINT AS from_git, NULL::TIMESTAMP AS started WHERE false) o
        JOIN sessions s ON s.id = o.id
        WHERE o.started IS NOT NULL OR o.revision = s.revision)
    WHERE removed IS NULL OR recorded > removed
    ORDER BY id, key, from_git, recorded DESC)
JOIN sessions USING (id)
WHERE value IS NOT NULL;

CREATE OR REPLACE VIEW commits AS
SELECT id, repository, c.branch, c.id AS commit_id, c.parent AS parent_id,
    make_timestamp(c.time) AS time, c.is_certain::INTEGER AS certain
FROM (
    SELECT id, repository, unnest(from_json(commits,
        '[{"id": "VARCHAR", "parent": "VARCHAR", "branch": "VARCHAR", "time": "BIGINT", "is_certain": "BOOLEAN"}]')) AS c
    FROM sessions);
