-- Format 3 says where this home's own sessions began. The table holds paths of this machine, so it
-- is in no view and no batch.

CREATE TABLE checkout (
    session        INTEGER PRIMARY KEY,
    root           TEXT NOT NULL,
    git_folder     TEXT NOT NULL,
    subfolder      TEXT NOT NULL,
    start_commit   TEXT
);

-- How a collected session was signed, and the id of the key. See senders.rs.
ALTER TABLE session ADD COLUMN signature TEXT;
ALTER TABLE session ADD COLUMN signer TEXT;
UPDATE session SET signature = 'unsigned' WHERE host IS NOT NULL;

-- What a hook says of how the work went. Null is for what could not be observed.
ALTER TABLE session ADD COLUMN model TEXT;
ALTER TABLE session ADD COLUMN tool_errors INTEGER;
ALTER TABLE session ADD COLUMN interruptions INTEGER;
ALTER TABLE session ADD COLUMN abandoned_loads INTEGER;
ALTER TABLE event ADD COLUMN abandoned INTEGER;
-- Whether a load may be of another version than its slot's. See derive/memory.rs.
ALTER TABLE event ADD COLUMN is_version_unknown INTEGER NOT NULL DEFAULT 0;

-- What the router did. All is null in a session that it took no part in. See router.rs.
ALTER TABLE session ADD COLUMN router TEXT;
ALTER TABLE session ADD COLUMN router_fixed INTEGER;
ALTER TABLE session ADD COLUMN router_input TEXT;
ALTER TABLE session ADD COLUMN router_loads INTEGER;
ALTER TABLE session ADD COLUMN router_hits INTEGER;
ALTER TABLE session ADD COLUMN router_saved_tokens INTEGER;
-- Whether the session has been added to the evidence of its scope.
ALTER TABLE session ADD COLUMN router_counted INTEGER NOT NULL DEFAULT 0;
ALTER TABLE offer ADD COLUMN unrouted_tokens INTEGER;
ALTER TABLE offer ADD COLUMN withheld_tokens INTEGER;
ALTER TABLE offer ADD COLUMN withheld INTEGER;
ALTER TABLE access ADD COLUMN ranking TEXT;
ALTER TABLE event ADD COLUMN rank INTEGER;

CREATE TABLE router_scope (
    id             INTEGER PRIMARY KEY,
    harness        TEXT NOT NULL,
    input          TEXT NOT NULL,
    members        TEXT NOT NULL,
    promotion      TEXT NOT NULL,
    measured       INTEGER NOT NULL
);

DROP VIEW events;
CREATE VIEW events AS
SELECT s.name AS session, e.seq,
       CAST(strftime('%Y-%m-%dT%H:%M:%fZ', e.time / 1000 / 1e3, 'unixepoch') AS TEXT) AS time,
       e.kind AS event, CAST(coalesce(v.skill, e.name) AS TEXT) AS skill,
       CAST(CASE WHEN NOT e.is_version_unknown THEN v.digest END AS TEXT) AS digest,
       CAST(CASE WHEN NOT e.is_version_unknown THEN v.label END AS TEXT) AS label, e.path,
       e."trigger", e.evidence, e.turn, e.tokens, e.exit_code, e.duration_ms,
       CAST(v.id IS NOT NULL AS INTEGER) AS in_lock, e.conversation, e.egress, e.abandoned,
       e.rank
FROM event e
JOIN session s ON s.id = e.session
LEFT JOIN offer o ON o.session = e.session AND o.slot = e.slot
LEFT JOIN version v ON v.id = o.version;

DROP VIEW sessions;
CREATE VIEW sessions AS
SELECT name AS session, harness, lock_digest, labels,
       CAST(strftime('%Y-%m-%dT%H:%M:%fZ', started / 1000 / 1e3, 'unixepoch') AS TEXT) AS started,
       CAST(strftime('%Y-%m-%dT%H:%M:%fZ', ended / 1000 / 1e3, 'unixepoch') AS TEXT) AS ended,
       exit_code, dropped, abnormal, confined, hook, repository, restarts, pruned, runs_observed, host,
       resumed, resumed_from, signature, model, tool_errors, interruptions, abandoned_loads,
       router, router_fixed, router_input, router_loads, router_hits, router_saved_tokens
FROM session;

DROP VIEW offers;
CREATE VIEW offers AS
SELECT s.name AS session, v.skill, v.origin, v.digest, v.label, o.activation, o.loads_observed,
       o.layer, o.set_name AS "set", o.required, o.in_scope, o.catalog_tokens, o.runs_observed,
       o.carried, o.unrouted_tokens, o.withheld
FROM offer o
JOIN session s ON s.id = o.session
JOIN version v ON v.id = o.version;

-- The hosts that each bucket's publishers have enrolled.
CREATE TABLE enrolment (
    source         TEXT NOT NULL,
    host           TEXT NOT NULL,
    key            TEXT NOT NULL,
    enrolled       INTEGER NOT NULL,
    retired        INTEGER,
    PRIMARY KEY (source, host, key)
) WITHOUT ROWID;

-- The labels whose sessions have been purged. See erasure.rs.
CREATE TABLE tombstone (
    hash           TEXT PRIMARY KEY,
    salt           TEXT NOT NULL,
    until          INTEGER NOT NULL,
    -- Whether this home or a publisher has made it. No other deletes anything.
    is_verified    INTEGER NOT NULL,
    -- Whether the log may still have sessions that must go.
    is_due         INTEGER NOT NULL
) WITHOUT ROWID;

-- The commits that each session made, oldest first. See commits.rs.
CREATE TABLE session_commit (
    session        INTEGER NOT NULL,
    seq            INTEGER NOT NULL,
    id             TEXT NOT NULL,
    parent         TEXT,
    branch         TEXT,
    time           INTEGER NOT NULL,
    is_certain     INTEGER NOT NULL,
    lines          TEXT,
    PRIMARY KEY (session, seq)
) WITHOUT ROWID;

CREATE VIEW commits AS
SELECT s.name AS session, c.seq, s.repository, c.branch, c.id AS commit_id, c.parent AS parent_id,
       CAST(strftime('%Y-%m-%dT%H:%M:%fZ', c.time / 1000 / 1e3, 'unixepoch') AS TEXT) AS time,
       c.is_certain AS certain, c.lines AS line_hashes
FROM session_commit c JOIN session s ON s.id = c.session;

ALTER TABLE outcome ADD COLUMN from_git INTEGER NOT NULL DEFAULT 0;

DROP VIEW outcomes;
CREATE VIEW outcomes AS
SELECT s.name AS session, o.key, o.value, o.is_boolean,
       CAST(strftime('%Y-%m-%dT%H:%M:%fZ', o.recorded / 1000 / 1e3, 'unixepoch') AS TEXT) AS recorded,
       o.from_git
FROM outcome o JOIN session s ON s.id = o.session;

-- The outcomes that a home other than a session's own has added to it. A null value is a removal.
-- See added.rs.
CREATE TABLE added_outcome (
    id             INTEGER PRIMARY KEY AUTOINCREMENT,
    uid            TEXT NOT NULL,
    key            TEXT NOT NULL,
    value          REAL,
    is_boolean     INTEGER NOT NULL,
    recorded       INTEGER NOT NULL,
    from_git       INTEGER NOT NULL,
    is_collected   INTEGER NOT NULL,
    UNIQUE (uid, key, from_git)
);
INSERT INTO added_outcome (uid, key, value, is_boolean, recorded, from_git, is_collected)
SELECT s.uid, o.key, o.value, o.is_boolean, o.recorded, 0, 0
FROM outcome o JOIN session s ON s.id = o.session WHERE s.host IS NOT NULL AND NOT o.is_collected;

-- The added outcomes that have been packed for each bucket.
CREATE TABLE added_shipment (added INTEGER, destination TEXT, PRIMARY KEY (added, destination)) WITHOUT ROWID;
-- The buckets that each collected session has come from.
CREATE TABLE provenance (uid TEXT, source TEXT, PRIMARY KEY (uid, source)) WITHOUT ROWID;
-- Earlier formats did not keep that, so it is taken from the hosts' names in the batches' paths.
INSERT INTO provenance
SELECT s.uid, c.source FROM session s
JOIN (SELECT DISTINCT source, substr(rest, 1, instr(rest, '/') - 1) AS host
      FROM (SELECT source, substr(batch, instr(batch, '/host=') + 6) AS rest FROM collected)) c
  ON c.host = s.host;
