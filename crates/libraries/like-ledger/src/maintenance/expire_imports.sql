-- Imports that have ended, or whose likectl never started the job, with the pages that are left.
DELETE FROM imports WHERE id IN (
    SELECT id FROM imports
    WHERE touched < now() - interval '1 hour'
      AND NOT EXISTS (SELECT FROM jobs WHERE (id, state) = (imports.id, 'running'))
    LIMIT $1 FOR UPDATE SKIP LOCKED
)
