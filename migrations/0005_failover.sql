-- What lets the service notice and survive a Postgres that has lost its last commits, and what
-- lets jobs and caps work while instances have different configurations.

-- A number that changes whenever the ledger may have gone back in time: with another server, after
-- a restart, and after a restore from a dump.
CREATE FUNCTION incarnation() RETURNS bigint LANGUAGE sql STABLE
RETURN (extract(epoch FROM pg_postmaster_start_time()) * 1000000)::bigint
     # pg_relation_filenode('partitions')::bigint;

-- For how many seconds this server has held what was written at some time. A standby cannot catch up
-- while its primary is down, so the time before a restart does not count.
CREATE FUNCTION seconds_held(written timestamptz) RETURNS float8 LANGUAGE sql STABLE
RETURN date_part('epoch', now() - greatest(written, pg_postmaster_start_time()));

-- The incarnation in which the jobs were last brought up to date from their journal in Redis.
ALTER TABLE jobs_lease ADD recovered bigint;

-- Fails the calling query unless its snapshot has each partition's writes through a version.
CREATE FUNCTION require_positions(versions bigint[]) RETURNS boolean LANGUAGE plpgsql STABLE
SET search_path FROM CURRENT
AS $$
BEGIN
    IF EXISTS (SELECT FROM partitions WHERE position < versions[id + 1]) THEN
        RAISE EXCEPTION 'this server lacks writes that the ledger has had: it is a standby, or has just replaced the primary';
    END IF;
    RETURN true;
END
$$;

ALTER TABLE actions
    ADD tally boolean NOT NULL DEFAULT false,
    -- Until then, who adds an edge is noted in cap_checks. Each like-api with a cap renews it.
    ADD capped_until timestamptz;
UPDATE actions SET tally = true
WHERE EXISTS (
    SELECT FROM settings
    WHERE settings.name = 'kinds.' || replace(actions.name, '.', '.actions.') || '.type'
      AND settings.value = 'tally'
);
