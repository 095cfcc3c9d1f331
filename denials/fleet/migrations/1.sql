-- The fleet's schema, which the first `bulkhead forward` makes. docs/fleet.md describes it.
CREATE SCHEMA IF NOT EXISTS bulkhead;

CREATE FUNCTION bulkhead.version() RETURNS bigint LANGUAGE sql AS 'SELECT 1::bigint';

CREATE TABLE bulkhead.settings (retention interval NOT NULL CHECK (retention > '0'));
CREATE UNIQUE INDEX ON bulkhead.settings ((true));
INSERT INTO bulkhead.settings VALUES ('90 days');

CREATE TABLE bulkhead.nodes (
    node text PRIMARY KEY,
    last_contact timestamptz NOT NULL,
    enforcing boolean, -- null while the agent is silent
    projects bigint, version text, configuration text, problems text,
    backlog bigint NOT NULL DEFAULT 0,
    lost bigint NOT NULL DEFAULT 0,
    -- How far its store has been sent, as in denials/fleet/queue.h.
    sent_id bigint NOT NULL DEFAULT 0, sent_time timestamptz, settled_id bigint NOT NULL DEFAULT 0
);

-- What a workload can name is bytea, since it need not be UTF-8.
CREATE TABLE bulkhead.denials (
    id bigint NOT NULL, time timestamptz NOT NULL, last_time timestamptz NOT NULL, count bigint NOT NULL,
    pid bigint NOT NULL, uid bigint NOT NULL, partial boolean NOT NULL, enforced boolean NOT NULL,
    node text NOT NULL, project text, owner_project text, reason text, operation text, access text, path bytea,
    layer text, rule bytea, comm bytea, exe bytea, job text, pod text, session bytea, namespace text, container text,
    node_path bytea,
    arrival xid8 NOT NULL DEFAULT pg_current_xact_id(), -- for --follow
    PRIMARY KEY (node, id, time) -- a store that is begun anew gives the same ids at other times
) PARTITION BY RANGE (time);
CREATE INDEX ON bulkhead.denials (time);
CREATE INDEX ON bulkhead.denials (project, time);
CREATE INDEX ON bulkhead.denials (job) WHERE job IS NOT NULL;
CREATE INDEX ON bulkhead.denials (arrival);

-- A node's role bears its name. A role that may insert into the table itself may write for any node.
CREATE FUNCTION bulkhead.may_write(node text) RETURNS boolean LANGUAGE sql STABLE AS $$
    SELECT node = session_user OR pg_catalog.has_table_privilege(session_user, 'bulkhead.denials', 'INSERT')
$$;

CREATE FUNCTION bulkhead.begin_contact(sender text, OUT sent_id bigint, OUT sent_time timestamptz, OUT settled_id bigint)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT bulkhead.may_write(sender) THEN
        RAISE insufficient_privilege USING MESSAGE = format('it may not write for the node %s', sender);
    END IF;
    INSERT INTO bulkhead.nodes AS known (node, last_contact) VALUES (sender, now())
    ON CONFLICT (node) DO UPDATE SET node = known.node
    RETURNING known.sent_id, known.sent_time, known.settled_id INTO sent_id, sent_time, settled_id;
END $$;

-- One partition for each day in UTC. Attaching one, unlike making it in place, waits for no reader.
CREATE FUNCTION bulkhead.make_partition(day timestamptz) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    name text := 'denials_' || to_char(day, 'YYYYMMDD');
BEGIN
    IF to_regclass('bulkhead.' || name) IS NULL THEN
        LOCK bulkhead.settings IN SHARE UPDATE EXCLUSIVE MODE;
        IF to_regclass('bulkhead.' || name) IS NULL THEN
            EXECUTE format('CREATE TABLE bulkhead.%I (LIKE bulkhead.denials INCLUDING DEFAULTS)', name);
            EXECUTE format('ALTER TABLE bulkhead.denials ATTACH PARTITION bulkhead.%I FOR VALUES FROM (%L) TO (%L)',
                           name, day, day + interval '1 day');
        END IF;
    END IF;
END $$;

-- Adds a batch and moves the node's position, both or neither. A row that is there only gains in count. Returns how many
-- rows are newly lost: those that the node's retention has removed, and those that are too old for ours.
CREATE FUNCTION bulkhead.add(
    sender text, after_id bigint, next_id bigint, next_time timestamptz, next_settled bigint, removed bigint,
    waiting bigint, has_report boolean, is_enforcing boolean, project_count bigint, release text, digest text,
    complaints text,
    ids bigint[], times timestamptz[], last_times timestamptz[], counts bigint[], pids bigint[], uids bigint[],
    partials boolean[], enforceds boolean[], nodes text[], projects text[], owners text[], reasons text[],
    operations text[], accesses text[], paths bytea[], layers text[], rules bytea[], comms bytea[], exes bytea[],
    jobs text[], pods text[], sessions bytea[], namespaces text[], containers text[], node_paths bytea[]
) RETURNS bigint LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET timezone = 'UTC' AS $$
DECLARE
    sent bigint := (bulkhead.begin_contact(sender)).sent_id;
    oldest timestamptz := (SELECT date_trunc('day', now() - retention) FROM bulkhead.settings);
    newly_lost bigint := 0;
BEGIN
    PERFORM bulkhead.make_partition(day)
    FROM (SELECT DISTINCT date_trunc('day', time) AS day FROM unnest(times) AS time WHERE time >= oldest) AS days;
    INSERT INTO bulkhead.denials AS kept
    SELECT id, time, last_time, count, pid, uid, partial, enforced,
           CASE WHEN node = sender THEN node WHEN bulkhead.may_write(node) THEN coalesce(node, sender) ELSE sender END,
           project, owner, reason, operation, access, path, layer, rule, comm, exe, job, pod, session, namespace,
           container, node_path
    FROM unnest(ids, times, last_times, counts, pids, uids, partials, enforceds, nodes, projects, owners, reasons,
                operations, accesses, paths, layers, rules, comms, exes, jobs, pods, sessions, namespaces, containers,
                node_paths)
        AS added (id, time, last_time, count, pid, uid, partial, enforced, node, project, owner, reason, operation,
                  access, path, layer, rule, comm, exe, job, pod, session, namespace, container, node_path)
    WHERE time >= oldest
    ON CONFLICT (node, id, time) DO UPDATE SET count = excluded.count, last_time = excluded.last_time
    WHERE excluded.count > kept.count;

    IF sent = after_id THEN -- or a second forwarder has counted them
        SELECT removed + count(*) INTO newly_lost FROM unnest(ids, times) AS added (id, time)
        WHERE time < oldest AND (id > sent OR next_id < sent);
    END IF;
    UPDATE bulkhead.nodes AS known
    SET last_contact = now(), sent_id = next_id, sent_time = next_time, settled_id = next_settled, backlog = waiting,
        lost = lost + newly_lost, enforcing = CASE WHEN has_report THEN is_enforcing END,
        projects = CASE WHEN has_report THEN project_count ELSE known.projects END,
        version = CASE WHEN has_report THEN release ELSE version END,
        configuration = CASE WHEN has_report THEN digest ELSE configuration END, problems = nullif(complaints, '')
    WHERE node = sender;
    RETURN newly_lost;
END $$;

-- Drops the days that have passed the retention. While a reader is in the way, it is left for the next call.
CREATE FUNCTION bulkhead.expire() RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET timezone = 'UTC' SET lock_timeout = '1s' AS $$
DECLARE
    name text;
BEGIN
    FOR name IN SELECT relname FROM pg_inherits JOIN pg_class ON oid = inhrelid, bulkhead.settings
                WHERE inhparent = 'bulkhead.denials'::regclass AND relname ~ '^denials_\d{8}$'
                  AND relname < 'denials_' || to_char(now() - retention, 'YYYYMMDD') LOOP
        EXECUTE format('DROP TABLE IF EXISTS bulkhead.%I', name);
    END LOOP;
EXCEPTION WHEN lock_not_available OR deadlock_detected THEN
    NULL;
END $$;

REVOKE ALL ON FUNCTION bulkhead.begin_contact, bulkhead.make_partition, bulkhead.add, bulkhead.expire FROM PUBLIC;
