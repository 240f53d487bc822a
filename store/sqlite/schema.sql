-- Format version 1. Times are Unix milliseconds.

CREATE TABLE logs (
    serial  INTEGER PRIMARY KEY AUTOINCREMENT,
    kind    TEXT NOT NULL,
    name    TEXT NOT NULL,
    status  TEXT NOT NULL,
    label   TEXT NOT NULL,
    wake    INTEGER,
    length  INTEGER NOT NULL,
    created INTEGER NOT NULL,
    updated INTEGER NOT NULL,
    UNIQUE (kind, name)
) STRICT;

-- Every index ends in the serial, which is the order of a listing.
CREATE INDEX logs_by_kind ON logs (kind);
CREATE INDEX logs_by_status ON logs (kind, status);
CREATE INDEX logs_by_label ON logs (kind, label);
CREATE INDEX logs_by_label_and_status ON logs (kind, label, status);
CREATE INDEX logs_by_wake ON logs (kind, wake DESC, status, label) WHERE wake IS NOT NULL;

-- A row holds a log's records from start up to, but not including, stop. Rows
-- lie in order of arrival, so that a commit to many logs fills few pages.
CREATE TABLE batches (
    log      INTEGER NOT NULL,
    start    INTEGER NOT NULL,
    stop     INTEGER NOT NULL,
    id       TEXT NOT NULL,
    checksum INTEGER NOT NULL,
    records  BLOB NOT NULL,
    UNIQUE (log, stop)
) STRICT;

-- The owner is the name of a lock file.
CREATE TABLE leases (
    epoch INTEGER PRIMARY KEY AUTOINCREMENT,
    kind  TEXT NOT NULL,
    name  TEXT NOT NULL,
    owner TEXT NOT NULL,
    UNIQUE (kind, name)
) STRICT;
