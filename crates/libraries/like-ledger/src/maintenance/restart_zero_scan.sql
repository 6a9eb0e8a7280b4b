UPDATE zero_count_expiry
SET next_block = 0, noted = now(), positions = ARRAY(SELECT position FROM partitions ORDER BY id)
