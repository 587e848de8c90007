-- Times are microseconds since 1970.
CREATE TABLE endpoint (
    name           TEXT PRIMARY KEY,
    -- A hash of its URL, or null once the settings no longer have it.
    address        TEXT,
    since          INTEGER NOT NULL,
    -- The last rows of the registry that have been turned into messages.
    arrival        INTEGER NOT NULL,
    decision       INTEGER NOT NULL,
    is_gone        INTEGER NOT NULL DEFAULT 0,
    is_down        INTEGER NOT NULL DEFAULT 0,
    paused_until   INTEGER NOT NULL DEFAULT 0,
    delivered      INTEGER NOT NULL DEFAULT 0,
    dropped        INTEGER NOT NULL DEFAULT 0
) STRICT, WITHOUT ROWID;

CREATE TABLE message (
    number         INTEGER PRIMARY KEY,
    endpoint       TEXT NOT NULL,
    id             TEXT NOT NULL,
    type           TEXT NOT NULL,
    body           TEXT NOT NULL,
    queued         INTEGER NOT NULL,
    -- When to send it next, or null once it has failed for good.
    due            INTEGER,
    -- How many steps of the schedule it has used, and how often it was itself sent.
    rounds         INTEGER NOT NULL DEFAULT 0,
    attempts       INTEGER NOT NULL DEFAULT 0,
    error          TEXT,
    UNIQUE (endpoint, id)
) STRICT;
CREATE INDEX message_by_due ON message (endpoint, due);

-- The suggestions and gaps that an endpoint has been told of, and when each was last seen open.
CREATE TABLE announced (
    endpoint       TEXT NOT NULL,
    type           TEXT NOT NULL,
    subject        TEXT NOT NULL,
    seen           INTEGER NOT NULL,
    PRIMARY KEY (endpoint, type, subject)
) STRICT, WITHOUT ROWID;
