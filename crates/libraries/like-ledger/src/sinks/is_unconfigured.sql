SELECT coalesce(bool_or(NOT stopped) AND NOT bool_or($1 = ANY (sinks)), false) FROM consumers
