-- The periods of a quota, as in algo/quota.go. When a counter moves on to a new period, the one
-- that has ended is copied to a key beside it.

-- keepPrevious stores an ended period for as long as the next one can last.
local function keepPrevious(key, record)
  local life = record.aux + record.spec.period * 3 / 2 - now
  if life <= 0 then return end
  call('SET', key, pack(STATE, 1, record.at, record.at - record.start, record.used, record.aux), 'PX', digits(life / 1000 + 1))
end

-- precedes reports whether a charge at time, in the period that ends at ends, comes before another period.
local function precedes(spec, time, ends, otherStart, otherEnds)
  return time < otherStart and otherEnds - ends >= spec.period / 3
end
