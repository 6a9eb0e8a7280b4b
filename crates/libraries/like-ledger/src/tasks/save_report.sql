-- $1 the process, $2 its program, then an array for each field of its tasks.
-- Only a process of the same program deletes an old report, so a program's last report is kept.
WITH gone AS (
    DELETE FROM task_reports WHERE process = ANY (ARRAY(
        SELECT process FROM task_reports
        WHERE program = $2 AND process <> $1 AND reported_at < now() - interval '30 s'
        FOR UPDATE SKIP LOCKED
    ))
)
INSERT INTO task_reports (process, program, names, waiting, since_progress, errors)
VALUES ($1, $2, $3, $4, $5, $6)
ON CONFLICT (process) DO UPDATE SET
    reported_at = now(), names = $3, waiting = $4, since_progress = $5, errors = $6
