-- The twin of algo/step.go and algo/quota.go, for counters that are kept in strings. docs/format.md describes them.

-- muldiv returns (a*b + c) / d rounded down, and the remainder. The quotient must be below 2^52.
local function muldiv(a, b, c, d)
  local product = a * b
  if product + c < 2 ^ 52 then
    local rest = (product + c) % d
    return (product + c - rest) / d, rest
  end
  -- Dekker's method finds what rounding took from a product.
  local function lost(x, y)
    local xScaled, yScaled = x * (2 ^ 27 + 1), y * (2 ^ 27 + 1)
    local xHigh, yHigh = xScaled - (xScaled - x), yScaled - (yScaled - y)
    local xLow, yLow = x - xHigh, y - yHigh
    return xHigh * yHigh - x * y + xHigh * yLow + xLow * yHigh + xLow * yLow
  end
  local guess = math.floor(product / d)
  local rest = (product - guess * d) + (lost(a, b) - lost(guess, d)) + c
  local more = math.floor(rest / d)
  return guess + more, rest - more * d
end

-- advance returns a stored state as of now, or nothing if the value is damaged. from and till bound a quota's
-- present period, and nextEnd is the boundary after till.
-- It takes and returns plain values, as a table would cost the usual call a third.
--
--   at, start, used, aux, lock   as in algo.State
--   load                         what counts against the capacity
--   inPlace                      the key's TTL was renewed in this window, and since the clock last passed a multiple of renewEvery
--   mustSave                     the clock has stepped back, or a quota's end has moved on, so the state
--                                must be stored even if nothing is charged
--   ended                        the value holds the usage of a quota's period that is over
--
-- A value is damaged if its numbers are out of all reach: written over a YEAR ahead, say, or locked for longer than a block can be.
local function advance(value, now, kind, n, period, from, till, nextEnd, renewEvery)
  local format, written, age, used, aux, lock
  if #value == 28 then
    format, written, age, used, aux = read(STATE, value)
    if format ~= 1 then return end
    lock = 0
  elseif #value == 35 then
    format, written, age, used, aux, lock = read(LOCKED, value)
    if format ~= 129 or lock > written + 5 * YEAR then return end
  else
    return
  end
  if age > written or used > MAX_USED or written > now + YEAR then return end
  if kind == QUOTA and aux > written + 2 * YEAR then return end

  local mustSave, ended = written - now > CLOCK_JITTER, false
  if mustSave then
    local step = written - now
    lock = lock - step
    if kind == QUOTA and step > period then aux = aux - step end
    written = now
  end
  if lock <= now then lock = 0 end
  local at = now > written and now or written
  local start = written - age
  local carried = 0

  if kind == BUCKET then
    if aux >= period then return end
    local gain = (at - written) * n + aux
    if used > 0 and gain < period then
      aux = gain
    elseif used > 0 and gain < (used + 1) * period then
      local earned, part = muldiv(at - written, n, aux, period)
      used = used > earned and used - earned or 0
      aux = used > 0 and part or 0
    else
      used = 0
      aux = 0
    end
  elseif kind == FIXED then
    if at - start >= period then used = 0 end
  elseif kind == SLIDING then
    if at - start >= period then
      aux = at - start < 2 * period and used or 0
      used = 0
      start = start + period
    end
    if aux > MAX_USED then return end
    if aux > 0 then carried = muldiv(aux, period - (at - start), 0, period) end
    if used == 0 and carried == 0 then aux = 0 end
  -- The rest is for a quota, whose aux is when its period ends.
  elseif aux <= now or aux - from < till - aux then
    ended = used > 0
    used = 0
    aux = 2 * (till - aux) < till - from and nextEnd or till
  elseif aux < till then
    aux = till
    mustSave = true
  elseif aux < nextEnd and aux - till >= nextEnd - aux then
    aux = nextEnd
    mustSave = true
  end

  if used == 0 and (kind ~= SLIDING or aux == 0) then start = at end
  if at - start > MAX_AGE then start = at - MAX_AGE end
  local inPlace = format == 1 and written >= now - now % renewEvery and (kind == BUCKET or written >= start) and not mustSave
  return at, start, used, aux, lock, used + carried, inPlace, mustSave, ended
end
