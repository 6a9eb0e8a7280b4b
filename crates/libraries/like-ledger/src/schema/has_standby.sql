SELECT incarnation(), EXISTS (SELECT FROM pg_stat_replication)
                      OR EXISTS (SELECT FROM pg_replication_slots WHERE slot_type = 'physical')
