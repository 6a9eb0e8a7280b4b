-- Formats a whole number. Lua's own conversion keeps only 14 digits, and a version has 16.
local function digits(number)
  return string.format('%d', number)
end

local function microseconds()
  local time = redis.call('TIME')
  return time[1] * 1000000 + time[2]
end
