-- Runs a batch of calls in order. Numbers are big-endian.
--
-- KEYS     the counters, each once; then the receipt, if there is one.
-- ARGV[1]  header  ID (8 bytes); not before, not after, a test's clock or 0 (doubles); counts
--                  of counters and of specs; whether to leave a receipt in any
--                  case; whether the sender is busy (bytes)
--          specs   mode, kind, shadow (bytes); n, cap, period, cost, lockout
--                  (doubles); TTL in ms (length and digits); then, for a quota,
--                  its period's bounds; for slots, the lease; for SETTLE, the
--                  first charge's at, used and aux
--          ops     counter, spec, count (bytes). Count 0 joins the op to the next
--                  in one call; a higher count is that many identical calls.
-- ARGV[2]  the receipt's TTL in ms.
--
-- The reply is the ID, 1, the time (7 bytes), and the state that each TAKE or PEEK
-- op found; Go works out the answers from those. With 0 for 1, nothing was done, as
-- the clock is outside the header's range: the callers have gone, or the period is another.

local wire = ARGV[1]
local id, notBefore, notAfter, now, counters, specCount, wrote, busy, pos = read('>c8dddBBBB', wire)
if now == 0 then
  local time = call('TIME')
  now = time[1] * 1e6 + time[2]
end

local values = call('MGET', unpack(KEYS))
local receipt = values[counters + 1]
if receipt and receipt:sub(1, 8) == id then return receipt end
if now < notBefore or now > notAfter then return pack('>c8BI7', id, 0, now) end

local specs, sets = {}, nil
for i = 1, specCount do
  local mode, kind, shadow, n, cap, period, cost, lockout, ttl
  mode, kind, shadow, n, cap, period, cost, lockout, ttl, pos = read('>BBBdddddBc0', wire, pos)
  local spec = { mode = mode, kind = kind, n = n, cap = cap, period = period, cost = cost, lockout = lockout, ttl = ttl }
  -- Setting a TTL triples the cost of a write. So under heavy load, a key that
  -- was written since spec.tick is changed in place: every TTL has a tick to spare.
  spec.tick = busy == 1 and now - now % math.min(period / 8, 1e6) or now + 1
  if shadow == 1 then spec.shadow = true end
  if kind == QUOTA then spec.from, spec.till, pos = read('>dd', wire, pos) end
  if kind > LOG then spec.lease, pos = read('c8', wire, pos) end
  if mode == SETTLE then spec.since, spec.depth, spec.part, pos = read('>ddd', wire, pos) end
  if kind >= LOG then
    if not sets then
      sets = makeSets(now)
      local command = sets.denied(KEYS[1])
      if command then return redis.error_reply('NOPERM this user may not run ' .. command) end
    end
    spec.set = sets[kind]
  end
  spec.plain = sets and kind >= LOG and 0 or math.min(n, cap)
  specs[i] = spec
end

-- Strings are written once, at the end: ttls marks the changed ones, with true to keep the TTL.
local ttls, refused, reply, replies = {}, nil, { pack('>c8BI7', id, 1, now) }, 1

-- charge adds to a counter. For a set, aux is what its open returned.
local function charge(k, spec, amount, at, start, used, aux, lock, load, written)
  load, used = load + amount, used + amount
  if load < spec.plain and lock == 0 and at == now then -- the usual case
    values[k] = pack(STATE, 1, at, at - start, used, aux)
    if written < spec.tick then ttls[k] = spec.ttl elseif not ttls[k] then ttls[k] = true end
  elseif spec.set then
    wrote = 1
    spec.set.charge(KEYS[k], spec, aux, amount)
  else
    used = math.min(used, MAX_USED)
    if lock == 0 and spec.lockout > 0 and load >= spec.cap then lock = at + spec.lockout end
    values[k], ttls[k] = encode(at, start, used, aux, lock), life(spec, now, at, used, aux, lock)
  end
end

local function refund(k, spec, at, start, used, aux, lock, load)
  if spec.set then
    if spec.set.refund(KEYS[k], spec) then wrote = 1 end
    return
  end
  if lock > 0 then at, start, used, aux, lock, load = advance(spec, values[k], now, true) end
  local back, since = -spec.cost, spec.since
  if since >= start then
    if spec.kind == BUCKET then
      local left = refill(spec.n, spec.period, spec.depth, spec.part, math.max(at - since, 0))
      if left > 0 and back >= math.min(left, used) then aux = 0 end
      back = math.min(back, left)
    end
    back = math.min(back, used)
    used, load = used - back, load - back
  elseif spec.kind == SLIDING and since >= start - spec.period then
    back = math.min(back, aux)
    aux = aux - back
    load = used + muldiv(aux, spec.period - (at - start), 0, spec.period)
  else
    return
  end
  if load < spec.cap then lock = 0 end
  if back > 0 then
    values[k], ttls[k] = encode(at, start, used, aux, lock), life(spec, now, at, used, aux, lock)
  end
end

local waiting, blocked = nil, false -- the earlier ops of the present call, and whether one refused
for p = pos, #wire, 3 do
  local k, s, count = byte(wire, p, p + 2)
  local spec = specs[s]
  local mode, set, cost = spec.mode, spec.set, spec.cost

  local value, at, start, used, aux, lock, load, written
  if set then
    aux = set.open(KEYS[k], spec)
    at, start, used, lock, load = aux.at, aux.start, aux.used, aux.lock, aux.used
  else
    value = values[k] or EMPTY
    at, start, used, aux, lock, load, written = advance(spec, value, now)
    if not at then
      value = EMPTY
      at, start, used, aux, lock, load, written = advance(spec, value, now)
    end
  end

  if mode <= PEEK then
    local room, wanted = spec.cap - load, count > 0 and count or 1
    local fit = wanted
    if lock > 0 or room < cost then fit = 0 elseif room < cost * wanted then fit = floor(room / cost) end
    if fit == 0 and not spec.shadow then blocked = true end

    if mode == TAKE then
      if fit == 0 then
        if used > 0 or lock > 0 or load > 0 then
          refused = refused or {}
          refused[k] = { spec, at, used, set and 0 or aux, lock }
        end
      elseif count == 0 then
        waiting = { waiting, k, spec, cost, at, start, used, aux, lock, load, written }
      elseif not blocked then
        charge(k, spec, fit * cost, at, start, used, aux, lock, load, written)
      end
    end
    if set then
      local leaving = 0
      if fit < wanted and cost <= spec.cap then
        local c = fit > 0 and set.open(KEYS[k], spec) or aux
        if c.used > spec.cap - cost then leaving = set.leaving(KEYS[k], spec, c) end
      end
      value = encode(at, start, used, leaving, lock)
    end
    replies = replies + 1
    reply[replies] = value

    if count > 0 then
      while waiting do
        if not blocked then charge(unpack(waiting, 2, 11)) end
        waiting = waiting[1]
      end
      blocked = false
    end
  elseif mode ~= SETTLE then
    call('UNLINK', KEYS[k])
    values[k], ttls[k], wrote = false, nil, 1
  elseif cost > 0 then
    charge(k, spec, cost, at, start, used, aux, lock, load, written)
  else
    refund(k, spec, at, start, used, aux, lock, load)
  end
end

for k = 1, counters do
  local ttl = ttls[k]
  if ttl then
    if ttl == true then call('SETRANGE', KEYS[k], '0', values[k]) else call('SET', KEYS[k], values[k], 'PX', ttl) end
    wrote = 1
  elseif refused and refused[k] then
    -- A refusal writes nothing, unless the key has lost its TTL or refills more slowly now.
    local spec, at, used, aux, lock = unpack(refused[k], 1, 5)
    local needed = spec.kind == BUCKET and spec.n > 0 and (used - 1) * spec.period / spec.n / 1000 or 0
    if call('PTTL', KEYS[k]) < needed then call('PEXPIRE', KEYS[k], life(spec, now, at, used, aux, lock)) end
  end
end

reply = table.concat(reply)
if wrote == 1 and KEYS[counters + 1] then
  call('SET', KEYS[counters + 1], reply, 'PX', ARGV[2])
end
return reply
