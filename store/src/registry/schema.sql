-- Content. A state follows the digest, whatever folder it is copied to.
CREATE TABLE version (
    digest         TEXT PRIMARY KEY,
    description    TEXT NOT NULL,
    files          INTEGER NOT NULL,
    bytes          INTEGER NOT NULL,
    body_tokens    INTEGER NOT NULL,
    job            TEXT,
    extends        TEXT,
    is_manual      INTEGER NOT NULL,
    state          TEXT NOT NULL,
    -- False once `gc` has taken its blobs.
    is_stored      INTEGER NOT NULL,
    is_imported    INTEGER NOT NULL,
    is_provisional INTEGER NOT NULL,
    -- How it acts unasked, and how much of that a person has granted.
    routes         TEXT NOT NULL,
    grants         TEXT NOT NULL,
    -- Whether a remote's index has named it.
    is_shared      INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

-- A version as found at one origin. The name is here because a folder may be what gives it.
CREATE TABLE sighting (
    id             INTEGER PRIMARY KEY,
    origin         TEXT NOT NULL,
    digest         TEXT NOT NULL REFERENCES version,
    name           TEXT NOT NULL,
    label          TEXT NOT NULL,
    catalog_tokens INTEGER NOT NULL,
    added          TEXT NOT NULL,
    -- When it last became its origin's head, in microseconds, so that publishers agree; else null.
    head_order     INTEGER,
    is_regular     INTEGER NOT NULL,
    -- Whether a sync has found the origin gone.
    is_removed     INTEGER NOT NULL DEFAULT 0,
    UNIQUE (origin, digest)
) STRICT;

CREATE TABLE attestation (
    digest         TEXT NOT NULL REFERENCES version,
    predicate      TEXT NOT NULL,
    origin         TEXT NOT NULL,
    key_id         TEXT NOT NULL,
    envelope       TEXT NOT NULL,
    PRIMARY KEY (digest, predicate, origin, key_id)
) STRICT;

CREATE TABLE decision (
    id             INTEGER PRIMARY KEY,
    digest         TEXT NOT NULL,
    state          TEXT NOT NULL,
    actor          TEXT NOT NULL,
    reason         TEXT NOT NULL,
    time           TEXT NOT NULL,
    -- For a promotion, which leaves the state as it was.
    origin         TEXT,
    channel        TEXT,
    grants         TEXT NOT NULL,
    -- See ruling.rs.
    uid            TEXT NOT NULL UNIQUE,
    basis          TEXT NOT NULL,
    overrules      TEXT NOT NULL,
    is_pulled      INTEGER NOT NULL
) STRICT;
CREATE INDEX decision_by_digest ON decision (digest);

CREATE INDEX promotion ON decision (origin) WHERE channel IS NOT NULL;

-- What each folder held when it was last read, so that an unchanged one need not be read again.
CREATE TABLE folder (
    path           BLOB PRIMARY KEY,
    stamp          TEXT NOT NULL,
    digest         TEXT NOT NULL
) STRICT, WITHOUT ROWID;

-- The skills of a repository that a person has looked at.
CREATE TABLE trust (
    repository     BLOB NOT NULL,
    digest         TEXT NOT NULL,
    PRIMARY KEY (repository, digest)
) STRICT, WITHOUT ROWID;

-- The operator's own repositories, and the skills that each had at its last sync.
CREATE TABLE source (
    name           TEXT PRIMARY KEY,
    url            TEXT NOT NULL,
    branch         TEXT,
    path           TEXT NOT NULL,
    allows         INTEGER NOT NULL,
    last_commit    TEXT,
    synced         TEXT
) STRICT;

CREATE TABLE source_skill (
    source         TEXT NOT NULL,
    origin         TEXT NOT NULL,
    PRIMARY KEY (source, origin)
) STRICT, WITHOUT ROWID;

-- The latest index that was taken from each remote, or put there.
CREATE TABLE remote (
    url            TEXT PRIMARY KEY,
    id             TEXT NOT NULL,
    serial         INTEGER NOT NULL,
    signed         TEXT NOT NULL,
    is_publisher   INTEGER NOT NULL,
    -- As JSON, the digest that each set had when the two sides last agreed on it.
    sets           TEXT NOT NULL DEFAULT '{}'
) STRICT;

CREATE TRIGGER decisions_are_not_changed BEFORE UPDATE ON decision
BEGIN SELECT raise(ABORT, 'decisions are append-only'); END;
CREATE TRIGGER decisions_are_not_removed BEFORE DELETE ON decision
BEGIN SELECT raise(ABORT, 'decisions are append-only'); END;
