#!lua
-- Applies a batch of writes to the items' sets, and appends it to the outbox. For a like, that is
-- `turn_on` in write/toggle.lua and then `log_write` in write/outbox.lua.
--- @keys records large outbox blocked erased expiring item_filter tombstones
-- Item keys: the set of each item.
-- Arguments: a `Batch` (write/batch.rs), the writes as the outbox stores them, the sets' fingerprints,
--   the users whom the batch names, the version at which the conditional writes were decided, and
--   then the search key of each of those.
-- Returns the head of the outbox, 1 if the partition is degraded, the outcomes, and the named users
--   who are being erased. If there are any of those, nothing was done.
--- @include write/batch write/sets write/outbox write/partial write/conflicts write/toggle write/tally

if head - applied >= batch.max_backlog then
  error({err = ERROR_BACKLOG .. ' the backlog is at its bound'})
end
if (erased_users or 0) > 0 then
  local erased = {}
  for _, user in ipairs(cmsgpack.unpack(named_users)) do
    if call('SISMEMBER', ERASED_KEY, user) == 1 then
      erased[#erased + 1] = user
    end
  end
  if #erased > 0 then
    return {head, degraded, '', erased}
  end
end

open_sets()
local ops, sets, users = batch.ops, batch.sets, batch.users
local is_blocked = (blocked_users or 0) > 0 and call('SMISMEMBER', BLOCKED_KEY, unpack(users))
for write = 1, #ops do
  local op, set, user = ops[write], sets[write], users[write]
  if is_blocked and is_blocked[write] == 1 and not (extras and extras.is_privileged[write]) then
    skip_write(set, OUTCOME_BLOCKED)
  elseif not counts[set] or is_partial[set] and not load_user(set, user, write) then
    skip_write(set, OUTCOME_COLD)
  elseif extras and extras.search_key[write] and has_conflict(set, write) then
    skip_write(set, OUTCOME_CONFLICT)
  elseif op == OP_ON then
    log_write(set, turn_on(set, user, write))
  elseif op == OP_OFF then
    log_write(set, turn_off(set, user))
  elseif op == OP_READ then
    skip_write(set, call('SISMEMBER', ITEM_KEYS[set], user) == 1 and OUTCOME_READ_ON or OUTCOME_READ_OFF)
  else
    log_write(set, change_tally(op, set, user, write))
  end
end

local outcomes = append_to_outbox()
if last_version > head or has_loaded_users then
  save_sets()
  schedule_new_expiries()
end
return {last_version, degraded, outcomes, {}}
