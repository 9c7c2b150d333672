-- The script that changes counters without judging: it applies one op to each of KEYS, in order.
--
--   op   action (1 byte); amount; the first charge's at, used and aux; lease (8 bytes); a spec, as in short.lua
--
-- The reply goes on with two numbers for each op: the time after which a log still has a gap, and
-- how many entries follow it. Both are 0 for any other op.

local log, slots

local function saveString(c) call('SET', c.key, encode(c), 'PX', ttlOf(c)) end

-- refundString is the twin of Op.Settle, for a refund. It reports whether anything came back.
local function refundString(key, spec, op)
  local value = call('MGET', key)[1] or EMPTY
  local c = openString(key, spec, value, now)
  if spec.kind ~= QUOTA and (c.rewound or op.at - now > CLOCK_JITTER) then return false end
  if c.lock > 0 then
    -- Judge as of when the lockout began: a refunded request must not have caused it.
    local noTurn = { kind = spec.kind, n = spec.n, period = spec.period, from = 0, till = 0, tick = 1, lockout = 1 }
    c = openString(key, noTurn, value, (read('>I7', value, 2)))
    c.spec = spec
  end

  local back = op.amount
  if op.at >= c.start then
    if spec.kind == BUCKET then
      -- What has refilled since then was given back already.
      local left = openString(key, spec, pack(STATE, 1, op.at, 0, op.used, op.aux), math.max(c.at, op.at)).used
      if left > 0 and back >= math.min(left, c.used) then c.aux = 0 end
      back = math.min(back, left)
    end
    back = math.min(back, c.used)
    c.used = c.used - back
    c.load = c.load - back
  elseif spec.kind == SLIDING and op.at >= c.start - spec.period then
    back = math.min(back, c.aux)
    c.aux = c.aux - back
    c.load = c.used + muldiv(c.aux, spec.period - (c.at - c.start), 0, spec.period)
  else
    back = 0
  end
  if back == 0 then return false end
  if c.load < spec.cap then c.lock = 0 end
  saveString(c)
  return true
end

local function applyToString(key, spec, op)
  if op.action == REFUND then return refundString(key, spec, op) end
  local c = openString(key, spec, call('MGET', key)[1] or EMPTY, now)
  charge(c, op.amount)
  saveString(c)
  return true
end

local function applyToLog(key, spec, op)
  log = log or loadLog()
  local c = log.open(key, spec, op.action ~= CHARGE)
  if op.action == CHARGE then
    charge(c, op.amount)
    log.save(c)
    return true
  elseif op.action == SWEEP then
    if not c.newest then return false end
    local gapAt, entriesAfter = closeGap(log, c, op.at, SWEEP_ENTRIES, true)
    -- The gap may have been what made the log look full.
    if c.lockMember and c.used >= spec.cap and log.open(key, spec, true).used < spec.cap then
      call('ZREM', key, c.lockMember)
    end
    return true, gapAt, entriesAfter
  elseif refundLog(log, c, op.amount, op.at) then
    return true, closeGap(log, c, op.at, NEAR_ENTRIES, false)
  end
  return false
end

local function applyToSlots(key, spec, op)
  slots = slots or loadSlots()
  if op.action == REFUND then return slots.free(key, op.lease, op.amount) end
  local c = slots.open(key, spec)
  slots.lease(c, op.lease, op.amount)
  slots.save(c)
  return true
end

-- apply reports whether it wrote, and then any gap that is left in a log.
local function apply(key, spec, op)
  if op.action == RESET then return call('UNLINK', key) > 0 end
  if spec.kind == LOG then return applyToLog(key, spec, op) end
  if spec.kind == SLOTS then return applyToSlots(key, spec, op) end
  return applyToString(key, spec, op)
end

local parts, wrote, position = { pack('>BI7', DONE, now) }, false, body
for k = 1, counters do
  local action, amount, at, used, aux, lease, specAt = read('>BI7I7I7I7c8', wire, position)
  local spec, after = readSpec(specAt)
  local op = { action = action, amount = amount, at = at, used = used, aux = aux, lease = lease }
  local changed, gapAt, entriesAfter = apply(keys[k], spec, op)
  parts[k + 1] = pack('>I7I7', gapAt or 0, entriesAfter or 0)
  wrote = wrote or changed
  position = after
end

local reply = table.concat(parts)
if wrote and id then call('SET', keys[#keys], id .. reply, 'PX', ARGV[3]) end
return reply
