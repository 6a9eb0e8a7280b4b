-- Adds the ledger's items to the roster and makes it whole, if it is still its builder's.
-- KEYS: meta, roster, a key to work in.
-- ARGV: epoch, a whole roster of the ledger's items, with the token that it was begun with.
trusted()
if redis.call('GETRANGE', KEYS[2], 8, 15) == string.sub(ARGV[2], 9, 16) then
  redis.call('SET', KEYS[3], ARGV[2])
  redis.call('BITOP', 'OR', KEYS[2], KEYS[2], KEYS[3])
  redis.call('DEL', KEYS[3])
end
