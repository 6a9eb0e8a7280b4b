SELECT incarnation(), version FROM jobs_lease, bars_version WHERE recovered IS DISTINCT FROM incarnation()
