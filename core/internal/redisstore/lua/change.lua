-- The script that changes counters without judging: it applies one op to each of them, in order.
-- It is the twin of memstore/change.go.
--
--   op   action (1 byte); amount; the first charge's at, used and aux; lease (8 bytes); the places in KEYS of
--        the counter's previous period and of its block, or 0 (1 byte each); a spec, as in short.lua
--
-- The reply goes on with four numbers for each op, of which those that do not apply are 0:
--   a string        its used and aux; for USAGE the previous period's too, and otherwise by how much it changed
--   a sliding log   the time after which it has a gap, how many entries follow that, and by how much it changed

local log, slots
local wrote = false

-- lockAfterRefund is the twin of Op.LiftLockout.
local function lockAfterRefund(c, op)
  if c.lock == 0 or c.spec.lockout == 0 or c.load >= c.spec.cap then return c.lock end
  -- A run of one key cannot read the block's end. A lock that outlasts any lockout is surely a block.
  if not op.blockKey and c.lock > math.max(c.at, now) + c.spec.lockout then return c.lock end
  return math.min(c.lock, blockEnd(op.blockKey))
end

local function saveString(c, op)
  if c.ended then keepPrevious(op.previousKey, c.ended) end
  call('SET', c.key, encode(c), 'PX', ttlOf(c))
  wrote = true
end

-- A tool that does not know a bucket's rate gives 0, and then changes only the lock. With a later time of the last write
-- the bucket would lose its refill, and with a shorter TTL its usage.
local function saveLock(c, op, value, lock)
  c.lock = lock
  if c.spec.kind ~= BUCKET or c.spec.n > 0 or c.used == 0 then return saveString(c, op) end
  local ttl = math.max(tonumber(ttlOf(c)), call('PTTL', c.key))
  local written = openAsWritten(c.key, c.spec, value)
  -- A lock that ends over five years after the last write would be read as damage.
  if not c.mustSave and lock <= written.at + 5 * YEAR then c = written end
  c.lock = lock
  call('SET', c.key, encode(c), 'PX', digits(ttl))
  wrote = true
end

-- giveBack is the twin of Op.GiveBack. It reports whether anything came back.
local function giveBack(c, op)
  local spec, back = c.spec, op.amount
  if op.at >= c.start then
    if spec.kind == BUCKET then
      -- What has refilled since then was given back already.
      local left = openString(c.key, spec, pack(STATE, 1, op.at, 0, op.used, op.aux), math.max(c.at, op.at)).used
      if left > 0 and back >= math.min(left, c.used) then c.aux = 0 end
      back = math.min(back, left)
    end
    back = math.min(back, c.used)
    c.used = c.used - back
    c.load = c.load - back
    return back > 0
  elseif spec.kind == SLIDING and op.at >= c.start - spec.period then
    back = math.min(back, c.aux)
    c.aux = c.aux - back
    c.load = c.used + muldiv(c.aux, spec.period - (c.at - c.start), 0, spec.period)
    return back > 0
  end
  return false
end

local function refundString(c, op, value)
  if c.spec.kind ~= QUOTA then
    if c.mustSave or op.at - now > CLOCK_JITTER then return end
    -- Judge as of when the lockout began: a refunded request must not have caused it.
    if c.lock > 0 and c.spec.lockout > 0 then c = openAsWritten(c.key, c.spec, value) end
  end
  if not giveBack(c, op) then return end
  c.lock = lockAfterRefund(c, op)
  saveString(c, op)
end

-- creditString is the twin of Op.Credit.
local function creditString(c, op)
  local spec, amount = c.spec, math.min(op.amount, c.load)
  if amount == 0 then return 0 end
  if spec.kind == SLIDING and amount > c.used then
    local left = spec.period - (c.at - c.start)
    c.aux = muldiv(c.load - amount, spec.period, left - 1, left)
  end
  c.used = math.max(c.used - amount, 0)
  c.load = c.load - amount
  if spec.kind == BUCKET and c.used == 0 then c.aux = 0 end
  c.lock = lockAfterRefund(c, op)
  saveString(c, op)
  return amount
end

-- endedPeriod returns the latest period that has ended. That is in the counter itself until the caller is charged again.
local function endedPeriod(c, op)
  return c.ended or openAsWritten(op.previousKey, c.spec, call('MGET', op.previousKey)[1] or EMPTY)
end

-- settleLate is the twin of Op.SettleLate: it applies op to the period of its charge, which has ended.
local function settleLate(c, op)
  local spec, record, isRefund = c.spec, endedPeriod(c, op), op.action == REFUND
  if precedes(spec, record.at, record.aux, op.at, op.aux) then
    if isRefund then return end
    -- The counter moves on now, or its older period would later be kept in place of this one.
    if c.ended then saveString(c, op) end
    record = { spec = spec, at = op.at, start = op.at, used = 0, aux = op.aux }
  elseif precedes(spec, op.at, op.aux, record.start, record.aux) or isRefund and (op.at < record.start or record.used == 0) then
    return
  end
  record.used = isRefund and math.max(record.used - op.amount, 0) or math.min(record.used + op.amount, MAX_USED)
  if record == c.ended then
    record.load = record.used
    if isRefund then record.lock = lockAfterRefund(record, op) end
    saveString(record, op)
  else
    keepPrevious(op.previousKey, record)
    wrote = true
  end
end

-- applyToString returns nothing if it needs the previous period's key, and has none.
local function applyToString(key, spec, op)
  local action, value = op.action, call('MGET', key)[1] or EMPTY
  local c = openString(key, spec, value, now)
  local settles = action == OVERRUN or action == REFUND
  -- The twin of Op.FollowCharge: a correction comes without a calendar.
  if settles and spec.kind == QUOTA and c.aux == 0 then c.aux = op.aux > now and op.aux or op.aux + spec.period end
  local isLate = settles and spec.kind == QUOTA and precedes(spec, op.at, op.aux, c.start, c.aux)
  if (c.ended or isLate or action == USAGE) and not op.previousKey then return end

  local changed = 0
  if action == USAGE then
    local record = endedPeriod(c, op)
    return c.used, c.aux, record.used, record.aux
  elseif isLate then
    settleLate(c, op)
  elseif action == REFUND then
    refundString(c, op, value)
  elseif action == CREDIT then
    changed = creditString(c, op)
  elseif action == RESET then
    -- Removing first lets this through on a Redis that is out of memory.
    wrote = call('UNLINK', key) > 0 or wrote
    if c.ended then keepPrevious(op.previousKey, c.ended) end
  elseif action == BLOCK then
    saveLock(c, op, value, math.max(c.lock, now + op.amount))
  elseif action == UNBLOCK then
    if c.lock > 0 then saveLock(c, op, value, 0) end
  else
    charge(c, op.amount)
    saveString(c, op)
    changed = c.added
  end
  return c.used, c.aux, changed, 0
end

local function applyToLog(key, spec, op)
  log = log or loadLog()
  local action = op.action
  local sweeps = action == SWEEP or action == SWEEP_AGAIN
  local c = log.open(key, spec, spec.lockout > 0 and (action == REFUND or sweeps))
  local gapAt, entriesAfter, changed
  if action == REFUND then
    if not refundLog(log, c, op.amount, op.at) then return 0 end
    setLock(c, lockAfterRefund(c, op))
    gapAt, entriesAfter = closeGap(log, c, op.at, action)
  elseif sweeps then
    if not c.newest then return 0 end
    gapAt, entriesAfter = closeGap(log, c, op.at, action)
    -- The gap may have been what made the log look full.
    if c.lock > 0 and c.load >= spec.cap then setLock(c, lockAfterRefund(log.open(key, spec, true), op)) end
  elseif action == CREDIT then
    changed = creditLog(log, c, op.amount)
    if changed > 0 then setLock(c, lockAfterRefund(c, op)) end
  elseif action == BLOCK then
    c.lock = math.max(c.lock, now + op.amount)
    log.save(c)
  elseif action == UNBLOCK then
    setLock(c, 0)
  else
    charge(c, op.amount)
    log.save(c)
    changed = c.added
  end
  wrote = true
  return gapAt or 0, entriesAfter, changed
end

local function applyToSlots(key, spec, op)
  slots = slots or loadSlots()
  if op.action == REFUND then
    wrote = slots.free(key, op.lease, op.amount) or wrote
  else
    local c = slots.open(key, spec)
    slots.lease(c, op.lease, op.amount)
    slots.save(c)
    wrote = true
  end
  return 0
end

local function apply(key, spec, op)
  if spec.kind < LOG then return applyToString(key, spec, op) end
  if op.action == RESET then
    wrote = call('UNLINK', key) > 0 or wrote
    return 0
  end
  if spec.kind == LOG then return applyToLog(key, spec, op) end
  return applyToSlots(key, spec, op)
end

local parts, position = { pack('>BI7', DONE, now) }, body
for k = 1, counters do
  local action, amount, at, used, aux, lease, previousAt, blockAt, specAt = read('>BI7I7I7I7c8BB', wire, position)
  local spec, after = readSpec(specAt)
  local op = {
    action = action, amount = amount, at = at, used = used, aux = aux, lease = lease,
    previousKey = keys[previousAt], blockKey = keys[blockAt],
  }
  local first, second, third, fourth = apply(keys[k], spec, op)
  -- Only a run of one op lacks a key, so nothing has been written.
  if not first then return pack('>BI7', LACKS_KEY, now) end
  if op.blockKey and action == BLOCK then markBlock(op.blockKey, now + amount) end
  if op.blockKey and (action == RESET or action == UNBLOCK) then call('UNLINK', op.blockKey) end
  parts[k + 1] = pack('>I7I7I7I7', first, second or 0, third or 0, fourth or 0)
  position = after
end

local reply = table.concat(parts)
if id and (wrote or ARGV[4]) then call('SET', keys[#keys], id .. reply, 'PX', ARGV[3]) end
return reply
