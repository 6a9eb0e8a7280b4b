SELECT *, date_part('epoch', now() - reported_at) AS age
FROM task_reports WHERE process <> $1 ORDER BY reported_at DESC
