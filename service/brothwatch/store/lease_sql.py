"""What PostgreSQL is asked about the lease.

Its table and the mailbox's are no part of the schema's revisions: the lease must be held before
those run, and a backup or a move must not carry it along. Each statement here commits by itself,
so a service that freezes holds no lock on the lease.
"""

from typing import NamedTuple

from sqlalchemy import text

# The writing session holds this lock, as it has in every release.
LOCK = int.from_bytes(b"brothwat")
WRITER = "brothwatch writer of epoch "

CREATE = text("""
DO $do$ BEGIN
    IF to_regclass('lease') IS NULL THEN
        CREATE TABLE lease (
            epoch bigint NOT NULL, holder text, machine text, version text, revision text,
            renewed_at timestamptz
        );
        INSERT INTO lease (epoch) VALUES (0);
        CREATE TABLE IF NOT EXISTS mailbox (
            id uuid PRIMARY KEY, posted_at timestamptz NOT NULL, content bytea, answer text
        );
        CREATE OR REPLACE FUNCTION check_lease(mine bigint) RETURNS void LANGUAGE plpgsql AS $$
        BEGIN
            IF NOT EXISTS (SELECT FROM lease WHERE epoch = mine) THEN
                RAISE object_not_in_prerequisite_state
                    USING MESSAGE = 'another service has taken the lease';
            END IF;
        END $$;
    END IF;
EXCEPTION WHEN duplicate_table OR duplicate_object OR unique_violation THEN
    NULL; -- another service has started at the same moment
END $do$
""")

_LOCKED_BY = f"""
    FROM pg_locks JOIN pg_stat_activity USING (pid)
    WHERE locktype = 'advisory' AND granted AND database = datid AND datname = current_database()
        AND classid = {LOCK >> 32} AND objid = {LOCK & 0xFFFF_FFFF}
"""


class Seen(NamedTuple):
    """The lease at one moment.

    renewal
        Differs after each renewal. None if the last holder gave the lease up.
    age_s, uptime_s
        Since that renewal, and since PostgreSQL started, by the database's clock.
    writer
        The name of the session that has the lock, if one has.
    """

    epoch: int
    holder: str | None
    machine: str | None
    version: str | None
    revision: str | None
    renewal: str | None
    age_s: float
    uptime_s: float
    writer: str | None

    @property
    def has_leaseless_writer(self) -> bool:
        """A release from before the lease is running."""
        return self.writer is not None and not self.writer.startswith(WRITER)


LOOK = text(f"""
SELECT epoch, holder, machine, version, revision, extract(epoch FROM renewed_at)::text,
    coalesce(extract(epoch FROM clock_timestamp() - renewed_at), 0)::float8,
    extract(epoch FROM clock_timestamp() - pg_postmaster_start_time())::float8,
    (SELECT application_name {_LOCKED_BY} LIMIT 1)
FROM lease
""")

TAKE = text("""
UPDATE lease SET epoch = epoch + 1, holder = :holder, machine = :machine, version = :version,
    revision = :revision, renewed_at = clock_timestamp()
WHERE epoch = :epoch AND extract(epoch FROM renewed_at)::text IS NOT DISTINCT FROM :renewal
""")

# A renewal does not wait for the disk, which a large commit may keep busy. It names the holder,
# since a replica that lagged when it was promoted gives an epoch out again.
RENEW = text("""
UPDATE lease SET renewed_at = clock_timestamp() WHERE epoch = :epoch AND holder = :holder
RETURNING set_config('synchronous_commit', 'off', true)
""")

RELEASE = text("UPDATE lease SET renewed_at = NULL WHERE epoch = :epoch AND holder = :holder")

NAME_WRITER = text("SELECT set_config('application_name', :name, false)")

# Never a successor's session, however late this arrives.
END_EARLIER_WRITER = text(f"""
SELECT pg_terminate_backend(pid) {_LOCKED_BY}
    AND substring(application_name FROM '^{WRITER}([0-9]+)$')::bigint <= :epoch
""")

TRY_LOCK = text(f"SELECT pg_try_advisory_lock({LOCK})")


def checked_commit(epoch: int) -> str:
    """One message, so the check takes no round trip and no freeze can come between the two."""
    return f"SELECT check_lease({epoch}); COMMIT"
