-- A counter's lock is the later of its lockout's end and its block's, so deciding needs no second key.
-- The block's end is kept beside the counter too, so that a refund can lift the lockout and leave the block.

-- blockEnd returns when the block in key ends, or 0.
local function blockEnd(key)
  local value = key and call('MGET', key)[1]
  if not value or #value ~= 8 then return 0 end
  local format, ends = read('>BI7', value)
  return format == 1 and ends > now and ends < now + 6 * YEAR and ends or 0
end

local function markBlock(key, ends)
  local later = math.max(ends, blockEnd(key))
  call('SET', key, pack('>BI7', 1, later), 'PX', digits((later - now) / 1000 + 1))
end
