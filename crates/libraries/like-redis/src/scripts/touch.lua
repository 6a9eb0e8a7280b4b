#!lua flags=allow-oom
-- Records that items were used, which keeps them resident.
--- @keys records
-- Item keys: the set of each item.
--- @include parts/epoch parts/numbers parts/record

require_epoch()
local now_ms, touched = microseconds() / 1000, {}
for _, record in ipairs(get_records(ITEM_KEYS)) do
  if record then
    touched[#touched + 1], record.used = record, math.max(record.used, now_ms)
  end
end
save_records(touched)
