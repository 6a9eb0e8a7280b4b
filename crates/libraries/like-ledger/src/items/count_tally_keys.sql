SELECT count(*) FROM tally_keys WHERE (action, item) = ($1, $2) AND expires > tally_horizon()
