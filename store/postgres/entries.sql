-- What logs can be searched by. Entries can all be made again, so they are no part of
-- the format, and a version of Belay that does not know them can share the store. Its
-- appends outdate an entry, and its deletions take the entry along with the log's batches.
CREATE TABLE {schema}.entries (
    log    bigint PRIMARY KEY,
    length bigint NOT NULL,
    brief  text NOT NULL,
    text   text COLLATE "C" NOT NULL,
    FOREIGN KEY (log, length) REFERENCES {schema}.batches ON DELETE CASCADE
) WITH (toast_tuple_target = 8160); -- A search would spend its time on decompressing.

-- put_entries stores the entries at the given places in the arrays, for the logs that
-- still have that length, and that serial unless it is zero. It passes over a log that
-- another transaction has locked, so it waits for nobody and can't deadlock.
CREATE FUNCTION {schema}.put_entries(
    places bigint[], kinds text[], names text[], serials bigint[], lengths bigint[], briefs text[], texts text[]
) RETURNS void
LANGUAGE plpgsql
SET lock_timeout = '2s'
SET plan_cache_mode = force_generic_plan
SET enable_seqscan = off
SET enable_bitmapscan = off
SET enable_hashjoin = off
SET enable_mergejoin = off
SET jit = off
AS $$
#variable_conflict use_column
BEGIN
    INSERT INTO {schema}.entries
    SELECT DISTINCT ON (serial) * FROM (
        SELECT l.serial, l.length, w.brief, w.text
        FROM unnest(kinds, names, serials, lengths, briefs, texts) WITH ORDINALITY AS w (kind, name, serial, length, brief, text, n)
        JOIN {schema}.logs AS l ON (l.kind, l.name) = (w.kind, w.name)
        WHERE w.brief <> '' AND w.n = ANY (places) AND l.length = w.length AND w.serial IN (0, l.serial)
            -- A damaged log may lack the batch.
            AND EXISTS (SELECT FROM {schema}.batches AS b WHERE (b.log, b.stop) = (l.serial, l.length))
        FOR NO KEY UPDATE OF l SKIP LOCKED
    ) AS current
    ON CONFLICT (log) DO UPDATE SET length = excluded.length, brief = excluded.brief, text = excluded.text;
END
$$;

-- put_entry stores the entry of a log that this transaction has just appended to, and so has locked.
CREATE FUNCTION {schema}.put_entry(log_kind text, log_name text, new_brief text, new_text text) RETURNS void
LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan
SET enable_seqscan = off
SET jit = off
AS $$
BEGIN
    INSERT INTO {schema}.entries
    SELECT serial, length, new_brief, new_text FROM {schema}.logs WHERE (kind, name) = (log_kind, log_name)
    ON CONFLICT (log) DO UPDATE SET length = excluded.length, brief = excluded.brief, text = excluded.text;
END
$$;
