-- Adds the recorded accesses, tells two nodes of one name apart by their stores, and refuses days in the future.
ALTER TABLE bulkhead.settings ADD COLUMN access_retention interval NOT NULL DEFAULT '1 year' CHECK (access_retention > '0');
ALTER TABLE bulkhead.nodes ADD COLUMN store text NOT NULL DEFAULT '',
    ADD COLUMN first_contact timestamptz NOT NULL DEFAULT '-infinity',
    DROP CONSTRAINT nodes_pkey, ADD PRIMARY KEY (node, store);
ALTER TABLE bulkhead.denials ADD COLUMN store text;

-- A row without a path stands for `count` accesses that have no record.
CREATE TABLE bulkhead.accesses (
    id bigint NOT NULL, time timestamptz NOT NULL, count bigint NOT NULL, pid bigint NOT NULL, uid bigint NOT NULL,
    login_uid bigint NOT NULL, partial boolean NOT NULL,
    node text NOT NULL, project text, owner_project text, operation text, access text, path bytea, new_path bytea,
    comm bytea, exe bytea, job text, pod text, session bytea, namespace text, container text, store text
) PARTITION BY RANGE (time);
-- An entry of an index has no room for a whole path.
CREATE INDEX ON bulkhead.accesses (substr(path, 1, 512), time);
CREATE INDEX ON bulkhead.accesses (substr(path, 1, 512)) WHERE new_path IS NOT NULL;
CREATE INDEX ON bulkhead.accesses (substr(new_path, 1, 512)) WHERE new_path IS NOT NULL;
CREATE INDEX ON bulkhead.accesses (time);
CREATE INDEX ON bulkhead.accesses (time) WHERE path IS NULL;
CREATE INDEX ON bulkhead.accesses (uid, time);
CREATE INDEX ON bulkhead.accesses (login_uid, time) WHERE login_uid <> uid;
CREATE INDEX ON bulkhead.accesses (job) WHERE job IS NOT NULL;
CREATE INDEX ON bulkhead.accesses (pod) WHERE pod IS NOT NULL;

-- How far each store of accesses has been sent. Only its own node knows its id, and it outlasts a node's retirement.
CREATE TABLE bulkhead.access_positions (source text PRIMARY KEY, sent_id bigint NOT NULL);

-- The roles that may call the functions that are replaced here may call the new ones.
CREATE TEMPORARY TABLE forwarders ON COMMIT DROP AS
SELECT DISTINCT grantee FROM pg_proc, aclexplode(proacl) WHERE oid = 'bulkhead.add'::regproc AND grantee <> proowner;
DROP FUNCTION bulkhead.add, bulkhead.begin_contact, bulkhead.make_partition;

CREATE FUNCTION bulkhead.begin_contact(sender text, own_store text,
                                       OUT sent_id bigint, OUT sent_time timestamptz, OUT settled_id bigint)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT bulkhead.may_write(sender) THEN
        RAISE insufficient_privilege USING MESSAGE = format('it may not write for the node %s', sender);
    END IF;
    -- A store gets its id when the agent migrates it.
    UPDATE bulkhead.nodes SET store = own_store WHERE node = sender AND store = ''
        AND NOT EXISTS (SELECT FROM bulkhead.nodes WHERE node = sender AND store = own_store);
    INSERT INTO bulkhead.nodes AS known (node, store, first_contact, last_contact) VALUES (sender, own_store, now(), now())
    ON CONFLICT (node, store) DO UPDATE SET node = known.node
    RETURNING known.sent_id, known.sent_time, known.settled_id INTO sent_id, sent_time, settled_id;
END $$;

-- Denials have a partition for each day in UTC, and accesses one for each month. Attaching one, unlike making it in
-- place, waits for no reader.
CREATE FUNCTION bulkhead.make_partition(parent text, start timestamptz, span interval) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    name text := parent || '_' || to_char(start, 'YYYYMMDD');
BEGIN
    IF to_regclass('bulkhead.' || name) IS NULL THEN
        LOCK bulkhead.settings IN SHARE UPDATE EXCLUSIVE MODE;
        IF to_regclass('bulkhead.' || name) IS NULL THEN
            EXECUTE format('CREATE TABLE bulkhead.%I (LIKE bulkhead.%I INCLUDING DEFAULTS INCLUDING CONSTRAINTS)', name, parent);
            EXECUTE format('ALTER TABLE bulkhead.%I ATTACH PARTITION bulkhead.%I FOR VALUES FROM (%L) TO (%L)',
                           parent, name, start, start + span);
        END IF;
    END IF;
END $$;

-- A node with a wrong clock must not make partitions that never expire. Its rows get the time of their arrival.
CREATE FUNCTION bulkhead.plausible(claimed timestamptz) RETURNS timestamptz LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN claimed <= now() + interval '24 hours' THEN claimed ELSE now() END
$$;

CREATE FUNCTION bulkhead.node_of_row(claimed text, sender text) RETURNS text LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN claimed = sender THEN sender WHEN bulkhead.may_write(claimed) THEN coalesce(claimed, sender) ELSE sender END
$$;

-- Adds a batch and moves the node's position, both or neither. A row that is there only gains in count. Returns how many
-- rows are newly lost: those that the node could not send, and those that are too old for our retention.
CREATE FUNCTION bulkhead.add(
    sender text, own_store text, after_id bigint, next_id bigint, next_time timestamptz, next_settled bigint,
    removed bigint, waiting bigint, has_report boolean, is_enforcing boolean, project_count bigint, release text,
    digest text, complaints text, batch json
) RETURNS bigint LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET timezone = 'UTC' AS $$
DECLARE
    sent bigint := (bulkhead.begin_contact(sender, own_store)).sent_id;
    oldest timestamptz := (SELECT date_trunc('day', now() - retention) FROM bulkhead.settings);
    added bulkhead.denials[] := ARRAY(SELECT json_populate_recordset(NULL::bulkhead.denials, batch));
    newly_lost bigint := 0;
BEGIN
    PERFORM bulkhead.make_partition('denials', day, '1 day')
    FROM (SELECT DISTINCT date_trunc('day', bulkhead.plausible(time)) AS day FROM unnest(added) WHERE time >= oldest) AS days;
    INSERT INTO bulkhead.denials AS kept
    SELECT id, bulkhead.plausible(time), bulkhead.plausible(last_time), count, pid, uid, partial, enforced,
           bulkhead.node_of_row(node, sender), project, owner_project, reason, operation, access, path, layer, rule, comm,
           exe, job, pod, session, namespace, container, node_path, pg_current_xact_id(), nullif(own_store, '')
    FROM unnest(added)
    -- A row whose time is changed would not meet its earlier copy.
    WHERE time >= oldest AND (time = bulkhead.plausible(time) OR id > sent OR next_id < sent)
    ON CONFLICT (node, id, time) DO UPDATE SET count = excluded.count, last_time = excluded.last_time
    WHERE excluded.count > kept.count;

    IF sent = after_id THEN -- or a second forwarder has counted them
        SELECT removed + count(*) INTO newly_lost FROM unnest(added) WHERE time < oldest AND (id > sent OR next_id < sent);
    END IF;
    UPDATE bulkhead.nodes AS known
    SET last_contact = now(), sent_id = next_id, sent_time = next_time, settled_id = next_settled, backlog = waiting,
        lost = lost + newly_lost, enforcing = CASE WHEN has_report THEN is_enforcing END,
        projects = CASE WHEN has_report THEN project_count ELSE known.projects END,
        version = CASE WHEN has_report THEN release ELSE version END,
        configuration = CASE WHEN has_report THEN digest ELSE configuration END, problems = nullif(complaints, '')
    WHERE node = sender AND store = own_store;
    RETURN newly_lost;
END $$;

-- Adds a batch only if it follows what is there. Each id up to `next_id` that gives no row is lost.
CREATE FUNCTION bulkhead.add_accesses(sender text, own_store text, own_source text, after_id bigint, next_id bigint,
                                      batch json, OUT reached bigint, OUT newly_lost bigint)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET timezone = 'UTC' AS $$
DECLARE
    oldest timestamptz := (SELECT date_trunc('month', now() - access_retention) FROM bulkhead.settings);
    added bulkhead.accesses[] := ARRAY(SELECT each FROM json_populate_recordset(NULL::bulkhead.accesses, batch) AS each
                                       WHERE time >= oldest);
    lost_at timestamptz := (SELECT bulkhead.plausible(max(time)) FROM unnest(added));
BEGIN
    PERFORM bulkhead.begin_contact(sender, own_store);
    INSERT INTO bulkhead.access_positions AS known VALUES (own_source, 0)
    ON CONFLICT (source) DO UPDATE SET source = known.source RETURNING known.sent_id INTO reached;
    newly_lost := 0;
    IF reached <> after_id THEN
        RETURN;
    END IF;
    PERFORM bulkhead.make_partition('accesses', month, '1 month')
    FROM (SELECT date_trunc('month', bulkhead.plausible(time)) FROM unnest(added) UNION SELECT date_trunc('month', lost_at))
        AS months (month);
    INSERT INTO bulkhead.accesses
    SELECT id, bulkhead.plausible(time), count, pid, uid, login_uid, partial, bulkhead.node_of_row(node, sender), project,
           owner_project, operation, access, path, new_path, comm, exe, job, pod, session, namespace, container,
           nullif(own_store, '')
    FROM unnest(added);

    newly_lost := greatest(next_id - after_id - cardinality(added), 0);
    IF newly_lost > 0 THEN
        INSERT INTO bulkhead.accesses (id, time, count, pid, uid, login_uid, partial, node, operation, store)
        VALUES (0, lost_at, newly_lost, 0, 0, 0, false, sender, 'lost', nullif(own_store, ''));
        UPDATE bulkhead.nodes SET lost = lost + newly_lost WHERE node = sender AND store = own_store;
    END IF;
    UPDATE bulkhead.access_positions SET sent_id = next_id WHERE source = own_source;
    reached := next_id;
END $$;

-- Drops the partitions that have passed their retention. While a reader is in the way, that is left for the next call.
CREATE OR REPLACE FUNCTION bulkhead.expire() RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET timezone = 'UTC' SET lock_timeout = '1s' AS $$
DECLARE
    name text;
BEGIN
    FOR name IN SELECT relname FROM pg_inherits JOIN pg_class ON oid = inhrelid, bulkhead.settings
                WHERE inhparent = 'bulkhead.denials'::regclass AND relname ~ '^denials_\d{8}$'
                      AND relname < 'denials_' || to_char(now() - retention, 'YYYYMMDD')
                   OR inhparent = 'bulkhead.accesses'::regclass AND relname ~ '^accesses_\d{8}$'
                      AND relname < 'accesses_' || to_char(now() - access_retention, 'YYYYMM') LOOP
        EXECUTE format('DROP TABLE IF EXISTS bulkhead.%I', name);
    END LOOP;
    DELETE FROM bulkhead.nodes AS own WHERE last_contact < (SELECT now() - retention FROM bulkhead.settings)
        AND own.last_contact < (SELECT max(first_contact) FROM bulkhead.nodes WHERE node = own.node AND store <> own.store);
EXCEPTION WHEN lock_not_available OR deadlock_detected THEN
    NULL;
END $$;

REVOKE ALL ON FUNCTION bulkhead.begin_contact, bulkhead.make_partition, bulkhead.add, bulkhead.add_accesses FROM PUBLIC;
DO $$
DECLARE
    role text;
BEGIN
    FOR role IN SELECT CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END FROM forwarders LOOP
        EXECUTE 'GRANT EXECUTE ON FUNCTION bulkhead.begin_contact, bulkhead.add, bulkhead.add_accesses TO ' || role;
    END LOOP;
END $$;

CREATE OR REPLACE FUNCTION bulkhead.version() RETURNS bigint LANGUAGE sql AS 'SELECT 2::bigint';
