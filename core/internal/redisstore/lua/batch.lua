-- Runs a batch of calls in order. Numbers are big-endian.
--
-- KEYS     the counters, each once; then the receipt, if there is one.
-- ARGV[1]  header  ID (8 bytes); not before, not after, a test's clock or 0 (doubles);
--                  counters, whether to leave a receipt in any case, whether to check
--                  rights on it, which must not exist yet (bytes); where the ops start (2 bytes)
--          specs   mode, kind, shadow (bytes); n, cap, period, cost, lockout, tick
--                  (doubles); TTL in ms (length and digits); then a quota's period's
--                  bounds, or slots' lease; for SETTLE, the first charge's at, used, aux
--          ops     counter, count (bytes); where its spec starts (2 bytes). Count 0 joins
--                  the op to the next in one call; more is that many identical calls.
-- ARGV[2]  the receipt's TTL in ms.
--
-- The reply is the ID, 1, the time (7 bytes), and the state that each TAKE or PEEK op
-- found; Go works out the answers from those. With 0 for 1, nothing was done, as the
-- clock is outside the header's range: the callers have gone, or the period is another.

local keys, wire, byte = KEYS, ARGV[1], string.byte
local id, notBefore, notAfter, now, counters, wrote, check, firstOp = read('>c8dddBBBH', wire)
if now == 0 then
  local time = call('TIME')
  now = time[1] * 1e6 + time[2]
end

-- A large batch's receipt is large too, so it is loaded only if its ID may be ours.
local loaded = #keys
if counters > 32 and loaded > counters then
  local last = redis.pcall('GETRANGE', keys[loaded], '0', '7')
  if last ~= id and type(last) == 'string' then loaded = counters end
end
local values = call('MGET', unpack(keys, 1, loaded))
local receipt = values[counters + 1]
if receipt and receipt:sub(1, 8) == id then return receipt end
if now < notBefore or now > notAfter then return pack('>c8BI7', id, 0, now) end

local sets = makeSets and makeSets(now)
if check == 1 then checkRights(keys[counters + 1]) end

-- Strings are written once, at the end. ttls marks the changed ones; true keeps the TTL.
local ttls, reply, replies, refused = { false }, { pack('>c8BI7', id, 1, now), false }, 1, nil
-- The earlier ops of the present call charge strings at once, to be undone if a later one refuses.
local undo, undos, setCharges, blocked = nil, 0, nil, false
-- The present spec. Calls with several checks switch at every op, so all but the
-- first are kept in parsed. Off the usual path a spec is a table too, kept in specs.
local where, mode, kind, shadow, n, cap, period, cost, lockout, tick, ttl, from, till, tail, plain, parsed, specs

for p = firstOp, #wire, 4 do
  local k, count, high, low = byte(wire, p, p + 3)
  if high * 256 + low ~= where then
    parsed, where = where and (parsed or {}), high * 256 + low
    if parsed and parsed[where] then
      mode, kind, shadow, n, cap, period, cost, lockout, tick, ttl, tail, plain, from, till = unpack(parsed[where], 1, 14)
    else
      mode, kind, shadow, n, cap, period, cost, lockout, tick, ttl, tail = read('>BBBddddddBc0', wire, where)
      if kind == QUOTA then from, till, tail = read('>dd', wire, tail) end
      plain = (mode ~= TAKE or kind >= LOG) and 0 or n < cap and n or cap
      -- Setting a TTL triples the cost of a write. So under heavy load a key that was written
      -- in this tick and this window is changed in place. A bucket's TTL has a tick to spare.
      tick = tick > 0 and now - now % tick or now + 1
      if parsed then parsed[where] = { mode, kind, shadow, n, cap, period, cost, lockout, tick, ttl, tail, plain, from, till } end
    end
  end

  local value, at, start, used, aux, lock, load, written = values[k] or EMPTY
  if kind < LOG then
    at, start, used, aux, lock, load, written = advance(value, now, kind, n, period, from, till)
    if not at then
      value = EMPTY
      at, start, used, aux, lock, load, written = advance(value, now, kind, n, period, from, till)
    end
  end
  if count == 0 and mode == TAKE then
    undo = undo or {}
    undo[undos + 1], undo[undos + 2], undo[undos + 3], undos = k, values[k], ttls[k] or false, undos + 3
  end

  local amount = count > 1 and count * cost or cost
  if plain > 0 and load + amount < plain and lock == 0 and at == now then -- the usual path: all fit, with room to spare
    if not blocked then
      values[k] = pack(STATE, 1, at, at - start, used + amount, aux)
      ttls[k] = (written < tick or written < start and kind ~= BUCKET) and ttl or ttls[k] or true
    end
  else
    specs = specs or {}
    local spec, set = specs[where], sets and sets[kind]
    if not spec then
      spec = { kind = kind, n = n, cap = cap, period = period, cost = cost, lockout = lockout, ttl = ttl, till = till }
      if kind == SLOTS then spec.lease, tail = read('c8', wire, tail) end
      if mode == SETTLE then spec.since, spec.depth, spec.part = read('>ddd', wire, tail) end
      specs[where] = spec
    end
    local found -- a set's counter
    if set and mode <= SETTLE and cost > 0 then
      found = set.open(keys[k], spec)
      at, start, used, aux, lock, load = found.at, found.start, found.used, 0, found.lock, found.used
    end
    if lockout == 0 then lock = 0 end

    local short = false -- some of the calls do not fit
    if mode <= PEEK then
      short = lock > 0 or load + amount > cap
      if short then amount = (lock > 0 or load >= cap) and 0 or cap - load - (cap - load) % cost end
      if amount == 0 and shadow == 0 then blocked = true end
      if amount == 0 and mode == TAKE and (load > 0 or lock > 0) then
        refused = refused or {}
        refused[k] = refused[k] or { spec, now, at, start, used, aux, lock }
      end
      if blocked or mode == PEEK then amount = 0 end
    end

    if mode > SETTLE then
      call('UNLINK', keys[k])
      values[k], ttls[k], wrote = false, false, 1
    elseif amount > 0 and set and count == 0 then
      setCharges = { set, k, spec, found, amount, setCharges }
    elseif amount > 0 and set then
      set.charge(keys[k], spec, found, amount)
      wrote = 1
    elseif amount > 0 then
      if lock == 0 and lockout > 0 and load + amount >= cap then lock = at + lockout end
      values[k], ttls[k] = finish(spec, now, at, start, math.min(used + amount, MAX_USED), aux, lock)
    elseif amount < 0 and set then
      if set.refund(keys[k], spec) then wrote = 1 end
    elseif amount < 0 then
      local refunded, life = giveBack(spec, now, value, at, start, used, aux, lock, load)
      if refunded then values[k], ttls[k] = refunded, life end
    end

    if set and mode <= PEEK then
      if short and cost <= cap then aux = set.leaving(keys[k], spec, amount > 0 and set.open(keys[k], spec) or found) end
      value = finish(spec, now, at, start, used, aux, lock)
    end
  end

  if mode <= PEEK then
    replies = replies + 1
    reply[replies] = value
  end
  if count > 0 and (undos > 0 or blocked) then -- the end of a call
    if blocked then
      for u = 1, undos, 3 do values[undo[u]], ttls[undo[u]] = undo[u + 1], undo[u + 2] end
    end
    while setCharges and not blocked do
      local c = setCharges
      c[1].charge(keys[c[2]], c[3], c[4], c[5])
      setCharges, wrote = c[6], 1
    end
    undos, setCharges, blocked = 0, nil, false
  end
end

for k = 1, counters do
  ttl = ttls[k]
  if ttl then
    if ttl == true then call('SETRANGE', keys[k], '0', values[k]) else call('SET', keys[k], values[k], 'PX', ttl) end
    wrote = 1
  elseif refused and refused[k] then
    -- A refusal writes nothing, unless the key has lost its TTL or refills more slowly now.
    local spec, used = refused[k][1], refused[k][5]
    local needed = spec.kind == BUCKET and spec.n > 0 and (used - 1) * spec.period / spec.n / 1000 or 0
    if call('PTTL', keys[k]) < math.max(needed, 0) then call('PEXPIRE', keys[k], (select(2, finish(unpack(refused[k]))))) end
  end
end

reply = table.concat(reply, '', 1, replies)
if wrote == 1 and keys[counters + 1] then call('SET', keys[counters + 1], reply, 'PX', ARGV[2]) end
return reply
