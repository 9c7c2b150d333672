-- The twin of algo/step.go, for counters kept in strings.
-- Times are microseconds, and every number is an integer below 2^53.
--
-- Each function and each local that it captures costs every script call an
-- allocation. So script.go inlines the constants, and arguments are many.

local BUCKET = 1
local FIXED = 2
local SLIDING = 3
local QUOTA = 4
local LOG = 5
local SLOTS = 6
local TAKE = 1
local PEEK = 2
local SETTLE = 3
local MAX_USED = 2e15
local MAX_AGE = 281474976710655
local YEAR = 31622400e6
-- A state is: format (1), at, at - start, used, aux. Format 129 adds a lockout's end.
local STATE = '>BI7I6I7I7'
local LOCKED = '>BI7I6I7I7I7'
local EMPTY = '\1\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0'

local call, pack, read = redis.call, struct.pack, struct.unpack
local makeSets, checkRights, giveBack -- defined only in the full script

-- muldiv returns (a*b + c) / d rounded down, and the remainder. The quotient must be below 2^52.
local function muldiv(a, b, c, d)
  local product = a * b
  if product + c < 2 ^ 52 then
    local rest = (product + c) % d
    return (product + c - rest) / d, rest
  end
  -- Dekker's method finds what rounding took from a product.
  local function lost(x, y)
    local x1, y1 = x * (2 ^ 27 + 1), y * (2 ^ 27 + 1)
    x1, y1 = x1 - (x1 - x), y1 - (y1 - y)
    local x2, y2 = x - x1, y - y1
    return x1 * y1 - x * y + x1 * y2 + x2 * y1 + x2 * y2
  end
  local guess = math.floor(product / d)
  local rest = (product - guess * d) + (lost(a, b) - lost(guess, d)) + c
  local more = math.floor(rest / d)
  return guess + more, rest - more * d
end

-- advance returns a stored state as of now: at, start, used, aux, lock, the load
-- that counts against the capacity, and when it was written (0 if it cannot be
-- changed in place). It returns nothing for a damaged value. With now = 0, time
-- stays at the last write. from and till bound a quota's present period.
local function advance(value, now, kind, n, period, from, till)
  local format, at, age, used, aux, lock, written
  if #value == 28 then
    format, at, age, used, aux = read(STATE, value)
    lock, written = 0, at
  elseif #value == 35 then
    format, at, age, used, aux, lock = read(LOCKED, value)
    if lock > at + 5 * YEAR then return end
    if lock <= now then lock = 0 end
    format, written = format - 128, 0
  end
  if format ~= 1 or age > at or used > MAX_USED then return end

  local start, t = at - age, now
  if at > now then
    if now > 0 and at > now + YEAR then return end
    t = at
  end
  if kind == BUCKET then
    if aux >= period then return end
    local gain = (t - at) * n + aux
    if used > 0 and gain < period then
      aux = gain
    elseif used > 0 and gain < (used + 1) * period then
      gain, aux = muldiv(t - at, n, aux, period)
      used = used - gain
      if used <= 0 then used, aux = 0, 0 end
    else
      used, aux = 0, 0
    end
  elseif kind == FIXED then
    if t - start >= period then used = 0 end
  elseif kind == SLIDING then
    if t - start >= period then
      if t - start >= 2 * period then used, aux = 0, 0 else start, used, aux = start + period, 0, used end
    end
    if aux > 0 then
      if aux > MAX_USED then return end
      return t, start, used, aux, lock, used + muldiv(aux, period - (t - start), 0, period), written
    end
  elseif now > 0 then
    if aux > at + 2 * YEAR then return end
    if used == 0 or aux <= from then used, aux, written = 0, 0, 0 end
    if aux < till then aux, written = till, 0 end -- a new end needs a new TTL
  end
  if used == 0 then start = t elseif t - start > MAX_AGE then start = t - MAX_AGE end
  return t, start, used, aux, lock, used, written
end

-- finish returns a state as it is stored, and its key's TTL in milliseconds.
-- Debt, a lockout and a clock that stepped back all lengthen the usual one.
local function finish(spec, now, at, start, used, aux, lock)
  local extra = math.max(lock, at) - now
  if spec.kind == BUCKET and used > spec.cap and spec.n > 0 then
    extra = extra + math.min((used - spec.cap) * spec.period / spec.n, 100 * YEAR)
  elseif spec.kind == QUOTA then
    extra = extra + aux - spec.till
  end
  local ttl = extra > 0 and string.format('%.0f', spec.ttl + extra / 1000 + 1) or spec.ttl
  if lock == 0 then return struct.pack(STATE, 1, at, at - start, used, aux), ttl end
  return struct.pack(LOCKED, 129, at, at - start, used, aux, lock), ttl
end
