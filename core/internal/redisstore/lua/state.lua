-- The script is state.lua, sets.lua and batch.lua, joined in that order.
-- This part is the twin of algo/step.go, for counters kept in strings.
-- Times are microseconds, and every number is an integer below 2^53.

local call, pack, read = redis.call, struct.pack, struct.unpack
local floor, byte = math.floor, string.byte

local BUCKET, FIXED, SLIDING, QUOTA, LOG = 1, 2, 3, 4, 5
local TAKE, PEEK, SETTLE = 1, 2, 3
local MAX_USED, MAX_AGE, YEAR = 2e15, 2 ^ 48 - 1, 366 * 86400e6

-- A state is: format (1), at, at - start, used, aux. Format 129 adds a lockout's end.
local STATE, LOCKED = '>BI7I6I7I7', '>BI7I6I7I7I7'
local EMPTY = '\1\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0'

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
  local guess = floor(product / d)
  local rest = (product - guess * d) + (lost(a, b) - lost(guess, d)) + c
  local more = floor(rest / d)
  return guess + more, rest - more * d
end

-- refill returns the tokens missing from a bucket after a while, and the part earned of the next.
local function refill(n, period, used, part, elapsed)
  local gain = elapsed * n
  if gain >= (used + 1) * period then return 0, 0 end
  if gain + part < period then return used, gain + part end
  gain, part = muldiv(elapsed, n, part, period)
  if gain >= used then return 0, 0 end
  return used - gain, part
end

-- advance returns a stored state as of now: at, start, used, aux, lock, the load
-- that counts against the capacity, and when it was written (0 if it cannot be
-- changed in place). It returns nothing for a damaged value.
-- With frozen set, time stays at the last write.
local function advance(spec, value, now, frozen)
  local format, at, age, used, aux, lock, written
  if #value == 28 then
    format, at, age, used, aux = read(STATE, value)
    lock, written = 0, at
  elseif #value == 35 then
    format, at, age, used, aux, lock = read(LOCKED, value)
    if lock > at + 5 * YEAR then return end
    if spec.lockout == 0 or lock <= now then lock = 0 end
    format, written = format - 128, 0
  end
  if format ~= 1 or age > at or used > MAX_USED then return end

  local kind, period, start, t = spec.kind, spec.period, at - age, now
  if at > now or frozen then
    if at > now + YEAR then return end
    t = at
  end
  if kind == BUCKET then
    if aux >= period then return end
    if used > 0 then used, aux = refill(spec.n, period, used, aux, t - at) else aux = 0 end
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
  elseif not frozen then
    if aux > at + 2 * YEAR then return end
    if used == 0 or aux <= spec.from then used, aux = 0, 0 end
    if aux < spec.till then aux, written = spec.till, 0 end -- a new end needs a new TTL
  end
  if used == 0 then start = t elseif t - start > MAX_AGE then start = t - MAX_AGE end
  return t, start, used, aux, lock, used, written
end

-- encode returns a state as it is stored.
local function encode(at, start, used, aux, lock)
  if lock == 0 then return pack(STATE, 1, at, at - start, used, aux) end
  return pack(LOCKED, 129, at, at - start, used, aux, lock)
end

-- life returns a key's TTL in milliseconds. Debt and lockouts outlast the usual one.
local function life(spec, now, at, used, aux, lock)
  local extra = lock > at and lock - now or at - now
  if spec.kind == BUCKET and used > spec.cap and spec.n > 0 then
    extra = extra + math.min((used - spec.cap) * spec.period / spec.n, 100 * YEAR)
  elseif spec.kind == QUOTA then
    extra = extra + aux - spec.till
  end
  if extra <= 0 then return spec.ttl end
  return string.format('%.0f', spec.ttl + extra / 1000 + 1)
end
