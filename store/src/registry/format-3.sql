-- An attestation no longer needs a stored version, since a folder can be evaluated before it is
-- added. The row ids are kept, because they order a version's envelopes.
CREATE TABLE any_attestation (
    digest         TEXT NOT NULL,
    predicate      TEXT NOT NULL,
    origin         TEXT NOT NULL,
    key_id         TEXT NOT NULL,
    envelope       TEXT NOT NULL,
    PRIMARY KEY (digest, predicate, origin, key_id)
) STRICT;
INSERT INTO any_attestation (rowid, digest, predicate, origin, key_id, envelope)
SELECT rowid, digest, predicate, origin, key_id, envelope FROM attestation;
DROP TABLE attestation;
ALTER TABLE any_attestation RENAME TO attestation;

-- Where a decision was made, and the id of that home's key. Both are null in earlier rows.
ALTER TABLE decision ADD COLUMN host TEXT;
ALTER TABLE decision ADD COLUMN key_id TEXT;
-- `set:NAME`, `policy` or `purge`, for a decision that leaves every state as it was.
ALTER TABLE decision ADD COLUMN about TEXT;

-- Each time that a version first became its origin's head in this home, or an import judged it
-- again. Like `decision` it is only appended to, so that webhooks can keep a position in it.
CREATE TABLE arrival (
    id             INTEGER PRIMARY KEY,
    uid            TEXT NOT NULL,
    time           TEXT NOT NULL,
    origin         TEXT NOT NULL,
    digest         TEXT NOT NULL,
    state          TEXT NOT NULL,
    actor          TEXT NOT NULL,
    reason         TEXT NOT NULL,
    is_new         INTEGER NOT NULL,
    is_import      INTEGER NOT NULL
) STRICT;

-- The purged digests of which this home has no bytes left.
CREATE TABLE erased (digest TEXT PRIMARY KEY) STRICT, WITHOUT ROWID;
CREATE INDEX purge ON decision (digest) WHERE about = 'purge';

-- The digest of the last link of a remote's chain, the keys of its policy as JSON, and the digest
-- that the policy had when the two sides last agreed on it.
ALTER TABLE remote ADD COLUMN tip TEXT;
ALTER TABLE remote ADD COLUMN roster TEXT;
ALTER TABLE remote ADD COLUMN policy TEXT;
-- As JSON, what this home's key may not push there, and its user has been told of.
ALTER TABLE remote ADD COLUMN withheld TEXT NOT NULL DEFAULT '[]';

-- The fleets that this home follows and may not publish to. See following.rs.
CREATE TABLE followed (
    url            TEXT PRIMARY KEY,
    -- As JSON, the text of each set's file. It is null until a pull has fetched their versions.
    sets           TEXT,
    policy         TEXT NOT NULL DEFAULT '',
    policy_since   TEXT
) STRICT;
INSERT INTO followed (url) SELECT url FROM remote WHERE NOT is_publisher;

-- When each revocation of those fleets reached this home.
CREATE TABLE fleet_revocation (digest TEXT PRIMARY KEY, since TEXT NOT NULL) STRICT, WITHOUT ROWID;

-- The `head_order` that an index has given the version, or 0 for none; null if none has listed it.
ALTER TABLE sighting ADD COLUMN published_head INTEGER;

-- Whether a remote's index has all of the source's last sync, and so knows as much as this home.
ALTER TABLE source ADD COLUMN is_published INTEGER NOT NULL DEFAULT 0;

-- The decisions of this home's that the index of a followed fleet has. They count as that fleet's.
CREATE TABLE pushed_decision (uid TEXT PRIMARY KEY) STRICT, WITHOUT ROWID;

-- The versions of a followed fleet that are within the scope of this home's key, with that key's id.
CREATE TABLE delegated (
    digest         TEXT NOT NULL,
    url            TEXT NOT NULL,
    key_id         TEXT NOT NULL,
    PRIMARY KEY (digest, url)
) STRICT, WITHOUT ROWID;

-- As JSON, the step of a rollout that a decision is. Its `about` is then `rollout`. See rollout/mod.rs.
ALTER TABLE decision ADD COLUMN rollout TEXT;
CREATE INDEX rollout_step ON decision (json_extract(rollout, '$.follows')) WHERE rollout IS NOT NULL;
