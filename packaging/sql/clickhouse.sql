-- The latest revision of each shipped session, as views. First say where the records are:
--   CREATE FUNCTION records AS (part) ->
--       concat('https://BUCKET.s3.amazonaws.com/PREFIX/records/v1/', part, '/*/*/*.parquet');

-- A batch counts once its sessions are there, and they are written last.
CREATE OR REPLACE VIEW sessions AS
SELECT *, toDate(started, 'UTC') AS day, extract(_path, 'host=([^/]+)') AS host
FROM s3(records('sessions'), 'Parquet') ORDER BY revision DESC LIMIT 1 BY id
SETTINGS use_hive_partitioning = 0;

CREATE OR REPLACE VIEW offers AS
SELECT * FROM s3(records('offers'), 'Parquet')
WHERE (id, revision) IN (SELECT id, revision FROM sessions) LIMIT 1 BY id, slot
SETTINGS use_hive_partitioning = 0;

CREATE OR REPLACE VIEW events AS
SELECT * FROM s3(records('events'), 'Parquet')
WHERE (id, revision) IN (SELECT id, revision FROM sessions) LIMIT 1 BY id, seq
SETTINGS use_hive_partitioning = 0;

CREATE OR REPLACE VIEW trials AS
SELECT * FROM s3(records('trials'), 'Parquet')
WHERE (id, revision) IN (SELECT id, revision FROM sessions) LIMIT 1 BY id, trial, origin
SETTINGS use_hive_partitioning = 0;

CREATE OR REPLACE VIEW outcomes AS
SELECT * FROM s3(records('outcomes'), 'Parquet')
WHERE (id, revision) IN (SELECT id, revision FROM sessions) LIMIT 1 BY id, key
SETTINGS use_hive_partitioning = 0;
