-- Format version 1. {schema} stands for the name of the store's schema.

CREATE TABLE {schema}.format (version integer NOT NULL);
INSERT INTO {schema}.format VALUES (0);

CREATE SEQUENCE {schema}.serials;
CREATE SEQUENCE {schema}.epochs;

-- A row is a log's head and its lease, so that one lock covers both. The serial
-- is null while the log has no records, and the epoch while it has no owner.
CREATE TABLE {schema}.logs (
    kind    text COLLATE "C" NOT NULL,
    name    text COLLATE "C" NOT NULL,
    serial  bigint,
    length  bigint NOT NULL DEFAULT 0,
    status  text COLLATE "C",
    label   text COLLATE "C",
    wake    bigint, -- Unix milliseconds
    created timestamptz,
    updated timestamptz,
    epoch   bigint,
    request text, -- the ID of the request that acquired the lease
    lapsed  boolean,
    expires timestamptz,
    PRIMARY KEY (name, kind) -- Most comparisons then end at the first column.
) WITH (fillfactor = 70); -- Room for appends and renewals to leave the indexes alone.

CREATE INDEX logs_by_kind ON {schema}.logs (kind, serial) WHERE serial IS NOT NULL;
CREATE INDEX logs_by_status ON {schema}.logs (kind, status, serial) WHERE serial IS NOT NULL;
CREATE INDEX logs_by_label ON {schema}.logs (kind, label, serial) WHERE serial IS NOT NULL;
-- Three whole texts would not fit in an index entry.
CREATE INDEX logs_by_label_and_status ON {schema}.logs (kind, label, left(status, 100), serial) WHERE serial IS NOT NULL;
-- Few logs have a wake time, and those that are not yet due are passed over in the index.
CREATE INDEX logs_with_wake ON {schema}.logs (kind, serial, wake) WHERE wake IS NOT NULL;

-- A row holds a log's records from start up to, but not including, stop.
CREATE TABLE {schema}.batches (
    log     bigint NOT NULL,
    start   bigint NOT NULL,
    stop    bigint NOT NULL,
    id      text NOT NULL,
    records bytea NOT NULL, -- each after its length, a uvarint
    PRIMARY KEY (log, stop)
);

-- append commits the batches that fit a log with a row, and returns their places in
-- the arrays, which have an element for each. A batch's records are a part of packed.
--
-- Like apply it is one statement, which takes one round trip and keeps nothing in the
-- session. Its plans are cached while the tables may still be tiny, so they are held
-- to the indexes. It locks rows in the order given, which must be that of apply.
CREATE FUNCTION {schema}.append(
    known_version integer, term interval, kinds text[], names text[], epochs bigint[], ids text[],
    starts bigint[], stops bigint[], statuses text[], labels text[], wakes bigint[],
    offsets integer[], sizes integer[], packed bytea
) RETURNS bigint[]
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
DECLARE
    at timestamptz := clock_timestamp();
    appended bigint[];
BEGIN
    -- Of several batches that fit one log, the update takes one.
    WITH advanced AS (
        UPDATE {schema}.logs AS l
        SET serial = coalesce(l.serial, nextval('{schema}.serials')), length = w.stop, status = w.status,
            label = w.label, wake = w.wake, created = coalesce(l.created, at), updated = at,
            expires = CASE w.epoch WHEN 0 THEN l.expires ELSE at + term END
        FROM ( -- In FROM, each array would be copied first.
            SELECT unnest(kinds), unnest(names), unnest(epochs), unnest(ids), unnest(starts), unnest(stops), unnest(statuses),
                unnest(labels), unnest(wakes), unnest(offsets), unnest(sizes), generate_series(1, cardinality(kinds))
        ) AS w (kind, name, epoch, id, start, stop, status, label, wake, skip, size, n)
        WHERE (l.kind, l.name) = (w.kind, w.name) AND l.length = w.start AND w.epoch IN (0, l.epoch)
            AND known_version >= (SELECT version FROM {schema}.format)
        RETURNING l.serial, w.start, w.stop, w.id, w.skip, w.size, w.n
    ), stored AS (
        INSERT INTO {schema}.batches SELECT serial, start, stop, id, substring(packed FROM skip + 1 FOR size) FROM advanced
    )
    SELECT coalesce(array_agg(n), '{}') INTO appended FROM advanced;
    RETURN appended;
END
$$;

-- append_one is append for a lone batch, whose time would go into handling arrays.
CREATE FUNCTION {schema}.append_one(
    known_version integer, term interval, log_kind text, log_name text, held bigint, batch_id text,
    first_record bigint, new_length bigint, new_status text, new_label text, new_wake bigint, packed bytea
) RETURNS boolean
LANGUAGE plpgsql
SET lock_timeout = '2s'
SET plan_cache_mode = force_generic_plan
SET enable_seqscan = off
SET jit = off
AS $$
DECLARE
    at timestamptz := clock_timestamp();
    advanced bigint;
BEGIN
    UPDATE {schema}.logs
    SET serial = coalesce(serial, nextval('{schema}.serials')), length = new_length, status = new_status,
        label = new_label, wake = new_wake, created = coalesce(created, at), updated = at,
        expires = CASE held WHEN 0 THEN expires ELSE at + term END
    WHERE (kind, name) = (log_kind, log_name) AND length = first_record AND held IN (0, epoch)
        AND known_version >= (SELECT version FROM {schema}.format)
    RETURNING serial INTO advanced;
    IF FOUND THEN
        INSERT INTO {schema}.batches VALUES (advanced, first_record, new_length, batch_id, packed);
    END IF;
    RETURN advanced IS NOT NULL;
END
$$;

-- apply commits a group of writes of one kind or, but for appends and renewals, of
-- several. n is a write's place in the arrays. A write that it returns no row for
-- is done. The usual writes of each kind take one statement, and the rest a loop.
CREATE FUNCTION {schema}.apply(
    ops text[], serials bigint[], lenient boolean[],
    known_version integer, term interval, kinds text[], names text[], epochs bigint[], ids text[],
    starts bigint[], stops bigint[], statuses text[], labels text[], wakes bigint[],
    offsets integer[], sizes integer[], packed bytea
) RETURNS TABLE (n bigint, verdict text, granted bigint, log_length bigint, at timestamptz)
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
DECLARE
    appended bigint[] := '{}';
    released bigint[] := '{}';
    acquired bigint[] := '{}';
    new_epochs bigint[];
    lengths bigint[];
    other record;
    head {schema}.logs;
BEGIN
    IF known_version < (SELECT version FROM {schema}.format) THEN
        RAISE 'the format has changed' USING ERRCODE = 'BL001';
    END IF;

    -- Every group takes all its locks here, in one order, so none can deadlock.
    -- A row that is missing is made, since only a row can be locked.
    INSERT INTO {schema}.logs (kind, name)
    SELECT DISTINCT kind COLLATE "C", name COLLATE "C" FROM unnest(kinds, names) AS w (kind, name) ORDER BY 1, 2
    ON CONFLICT (kind, name) DO UPDATE SET length = 0 WHERE false;
    at := clock_timestamp();

    -- A release that a crash loses only lapses, so nobody need wait for its sync.
    IF 'release' = ALL (ops) THEN
        PERFORM set_config('synchronous_commit', 'off', true);
    END IF;

    IF 'append' = ALL (ops) THEN
        appended := {schema}.append(known_version, term, kinds, names, epochs, ids, starts, stops,
            statuses, labels, wakes, offsets, sizes, packed);
    END IF;

    IF 'renew' = ALL (ops) THEN
        RETURN QUERY WITH renewed AS (
            UPDATE {schema}.logs AS l SET expires = at + term
            FROM unnest(kinds, names, epochs) WITH ORDINALITY AS w (kind, name, epoch, n)
            WHERE (l.kind, l.name, l.epoch) = (w.kind, w.name, w.epoch)
            RETURNING w.n, l.length
        ) SELECT n, 'done', 0::bigint, length, at FROM renewed;
        GET DIAGNOSTICS n = ROW_COUNT;
        IF n = cardinality(ops) THEN
            RETURN;
        END IF;
    END IF;

    IF 'release' = ANY (ops) THEN
        WITH freed AS (
            UPDATE {schema}.logs AS l SET (epoch, request, lapsed, expires) = (NULL, NULL, NULL, NULL)
            FROM unnest(ops, kinds, names, epochs) WITH ORDINALITY AS w (op, kind, name, epoch, n)
            WHERE w.op = 'release' AND (l.kind, l.name, l.epoch) = (w.kind, w.name, w.epoch)
            RETURNING w.n
        ) SELECT coalesce(array_agg(n), '{}') INTO released FROM freed;
    END IF;

    IF 'acquire' = ANY (ops) THEN
        WITH taken AS (
            UPDATE {schema}.logs AS l SET epoch = nextval('{schema}.epochs'), request = w.id, lapsed = false, expires = at + term
            FROM unnest(ops, kinds, names, ids) WITH ORDINALITY AS w (op, kind, name, id, n)
            WHERE w.op = 'acquire' AND (l.kind, l.name) = (w.kind, w.name) AND l.epoch IS NULL
            RETURNING w.n, l.epoch, l.length
        ) SELECT coalesce(array_agg(n), '{}'), array_agg(epoch), array_agg(length) INTO acquired, new_epochs, lengths FROM taken;
        RETURN QUERY SELECT n, 'done', epoch, length, at FROM unnest(acquired, new_epochs, lengths) AS w (n, epoch, length);
    END IF;

    FOR other IN
        SELECT * FROM unnest(ops, kinds, names, epochs, ids, starts, serials, lenient)
            WITH ORDINALITY AS w (op, kind, name, epoch, id, start, serial, lenient, n)
        WHERE w.n NOT IN (SELECT unnest(appended || released || acquired))
    LOOP
        SELECT * INTO head FROM {schema}.logs WHERE (kind, name) = (other.kind, other.name);
        n := other.n;
        verdict := 'done';
        granted := 0;
        log_length := head.length;

        IF other.op = 'acquire' THEN
            IF head.request IS DISTINCT FROM other.id THEN
                IF head.epoch IS NOT NULL AND (head.expires > at OR other.lenient) THEN
                    verdict := 'held';
                    RETURN NEXT;
                    CONTINUE;
                END IF;
                head.lapsed := head.epoch IS NOT NULL;
                head.epoch := nextval('{schema}.epochs');
            END IF;
            UPDATE {schema}.logs SET epoch = head.epoch, request = other.id, lapsed = head.lapsed, expires = at + term
            WHERE (kind, name) = (other.kind, other.name);
            granted := head.epoch;
            verdict := CASE WHEN head.lapsed THEN 'took over' ELSE 'done' END;
        ELSIF other.op = 'append' THEN
            verdict := CASE
                WHEN (SELECT (start, id) = (other.start, other.id) FROM {schema}.batches
                    WHERE log = head.serial AND stop > other.start ORDER BY stop LIMIT 1) THEN 'done'
                WHEN other.epoch IN (0, head.epoch) THEN 'conflict'
                ELSE 'fenced' END;
        ELSIF head.epoch IS DISTINCT FROM other.epoch THEN
            verdict := CASE other.op WHEN 'release' THEN 'done' ELSE 'fenced' END;
        ELSIF other.op = 'delete' AND head.serial = other.serial THEN
            DELETE FROM {schema}.batches WHERE log = head.serial;
            UPDATE {schema}.logs SET (serial, length, status, label, wake, created, updated) = (NULL, 0, NULL, NULL, NULL, NULL, NULL)
            WHERE (kind, name) = (other.kind, other.name);
        END IF;
        RETURN NEXT;
    END LOOP;

    DELETE FROM {schema}.logs AS l USING unnest(kinds, names) WITH ORDINALITY AS w (kind, name, n)
    WHERE w.n NOT IN (SELECT unnest(appended || acquired)) AND (l.kind, l.name) = (w.kind, w.name) AND l.serial IS NULL AND l.epoch IS NULL;
END
$$;

-- page returns a log's batches from the one that holds the record at an index, while
-- those before leave room. A log that has none there gives one row, of its head alone.
-- It is a function so that its plan is kept, even behind a pooler.
CREATE FUNCTION {schema}.page(log_kind text, log_name text, first_record bigint, max_batches integer, max_bytes integer)
RETURNS TABLE (serial bigint, length bigint, start bigint, stop bigint, records bytea)
LANGUAGE plpgsql STABLE
SET plan_cache_mode = force_generic_plan
SET enable_seqscan = off
SET enable_bitmapscan = off
SET jit = off
AS $$
#variable_conflict use_column
BEGIN
    SELECT serial, length INTO page.serial, page.length FROM {schema}.logs WHERE (kind, name) = (log_kind, log_name);
    IF page.serial IS NULL THEN
        RETURN;
    END IF;
    RETURN QUERY SELECT page.serial, page.length, start, stop, records FROM (
        SELECT start, stop, records, sum(octet_length(records)) OVER (ORDER BY stop) - octet_length(records) AS earlier
        FROM {schema}.batches WHERE log = page.serial AND stop > first_record ORDER BY stop LIMIT max_batches
    ) AS batch WHERE earlier < max_bytes;
    IF NOT FOUND THEN
        RETURN QUERY SELECT page.serial, page.length, 0::bigint, 0::bigint, NULL::bytea;
    END IF;
END
$$;

-- heads returns those of the logs that exist, each with its place in the arrays.
CREATE FUNCTION {schema}.heads(kinds text[], names text[])
RETURNS TABLE (n bigint, kind text, name text, status text, label text, wake bigint,
    length bigint, serial bigint, created timestamptz, updated timestamptz)
LANGUAGE plpgsql STABLE
SET plan_cache_mode = force_generic_plan
SET enable_seqscan = off
SET enable_bitmapscan = off
SET enable_hashjoin = off
SET enable_mergejoin = off
SET jit = off
AS $$
BEGIN
    RETURN QUERY SELECT w.n, l.kind, l.name, l.status, l.label, l.wake, l.length, l.serial, l.created, l.updated
    FROM unnest(kinds, names) WITH ORDINALITY AS w (kind, name, n)
    JOIN {schema}.logs AS l ON (l.kind, l.name) = (w.kind, w.name) WHERE l.length > 0;
END
$$;
