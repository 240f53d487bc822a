-- Format version 2 adds a second index by name to the tables of schema.sql.
--
-- SQLite's indexes have no checksums, so a lost entry looks like a log that does
-- not exist. A log counts as absent only if both indexes say so. This index is
-- not unique, so that it can be built from a table that damage has left with two
-- rows of one name.
CREATE INDEX logs_by_name ON logs (name, kind);
