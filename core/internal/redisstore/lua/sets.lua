-- makeSets returns the counters that are kept in sorted sets, by kind. Each has:
--   open(key, spec)           the counter now: {at, start, used, lock}
--   charge(key, spec, c, n)   adds n to what open returned
--   leaving(key, spec, c)     when the entry that must leave first was made
--   refund(key, spec)         gives -spec.cost back; true if anything changed
function makeSets(now)
  local floor = math.floor
  local function whole(n) return string.format('%.0f', n) end

  -- probe reads a key that may have another type, which counts as damage.
  local function probe(...)
    local reply = redis.pcall(...)
    if type(reply) ~= 'table' or not reply.err then return reply end
    if not reply.err:find('WRONGTYPE') then call(...) end
  end

  -- A log's members all score 0 and sort by their bytes: format (1), time, the
  -- running total before the entry, and its cost. Any span's sum is then one
  -- subtraction, modulo WRAP. A lockout is a last member: 255 and its end.
  local log, ENTRY, WRAP = {}, '>BI7I7I7', 2 ^ 52

  local function entry(member)
    if not member or #member ~= 22 then return end
    local format, at, before, cost = read(ENTRY, member)
    if format == 1 and at <= now + YEAR and before < WRAP and cost <= MAX_USED then return at, before, cost end
  end

  local function ranked(key, rank) return entry(call('ZRANGE', key, rank, rank)[1]) end

  function log.open(key, spec, frozen)
    local c = { at = now, start = now, used = 0, lock = 0, total = 0, stale = 0 }
    local tail = probe('ZRANGE', key, '-2', '-1')
    if tail and #tail == 0 then return c end
    local newest = tail and table.remove(tail)
    if newest and #newest == 8 and newest:byte() == 255 then
      c.lockMember, newest = newest, tail[1]
      local lock = read('>xI7', c.lockMember)
      if spec.lockout > 0 and lock > now and lock < now + 6 * YEAR then c.lock = lock end
    end
    local last, before, cost = entry(newest)
    local first, base
    if last then first, base = ranked(key, '0') end
    if last and (last > now or frozen and c.lock > 0) then c.at = last end
    local cutoff = c.at - spec.period
    if first and first <= cutoff and last > cutoff then
      c.stale = call('ZLEXCOUNT', key, '-', pack('>c1BI7', '(', 1, cutoff + 1))
      first, base = ranked(key, whole(c.stale))
    end
    if not first or last <= cutoff or (before + cost - base) % WRAP > MAX_USED then -- nothing in it counts
      c.start, c.void = c.at, true
      return c
    end
    c.start, c.newest, c.total = last, newest, (before + cost) % WRAP
    c.used = (c.total - base) % WRAP
    return c
  end

  function log.charge(key, spec, c, amount)
    amount = math.min(amount, MAX_USED - c.used)
    if amount == 0 then return end
    if c.void then call('UNLINK', key) end
    local before, cost, replaced = c.total, amount, nil
    if c.newest and c.start == c.at then -- one entry an instant
      local _
      _, before, cost = entry(c.newest)
      cost, replaced = cost + amount, c.newest
    end
    call('ZADD', key, '0', pack(ENTRY, 1, c.at, before, cost))
    if replaced then call('ZREM', key, replaced) end
    -- A few at a time, so that no call pays for a whole window's expiry.
    if c.stale > 0 then call('ZREMRANGEBYRANK', key, '0', whole(math.min(c.stale, 64) - 1)) end
    local lock = c.lock
    if c.lockMember then call('ZREM', key, c.lockMember) end
    if spec.lockout > 0 and lock == 0 and c.used + amount >= spec.cap then lock = c.at + spec.lockout end
    if lock > 0 then call('ZADD', key, '0', pack('>BI7', 255, lock)) end
    call('PEXPIRE', key, (select(2, finish(spec, now, c.at, c.at, 0, 0, lock))))
  end

  function log.leaving(key, spec, c)
    local function enough(rank)
      local at, before, cost = ranked(key, whole(rank))
      if not at then return c.start end
      return (c.total - before - cost) % WRAP <= spec.cap - spec.cost and at
    end
    if c.used <= spec.cap - spec.cost then return 0 end
    local low = c.stale
    local found = enough(low)
    if found then return found end
    local high = call('ZCARD', key) - 1
    found = c.start
    while high - low > 1 do
      local middle = floor((low + high) / 2)
      local at = enough(middle)
      if at then high, found = middle, at else low = middle end
    end
    return found
  end

  function log.refund(key, spec)
    local c = log.open(key, spec, true)
    if not c.newest or spec.since <= c.at - spec.period then return false end
    local members = call('ZRANGEBYLEX', key, pack('>c1BI7', '[', 1, spec.since), '(\2')
    local at, _, cost = entry(members[1])
    if at ~= spec.since then return false end
    local back = math.min(-spec.cost, cost)
    -- Later entries' totals include it. Adding before removing keeps the key and its TTL.
    for from = 1, #members, 1000 do
      local till, added = math.min(from + 999, #members), {}
      for i = from, till do
        local t, before, n = entry(members[i])
        if t and (i > 1 or n > back) then
          if i == 1 then n = n - back else before = (before - back) % WRAP end
          added[#added + 1] = '0'
          added[#added + 1] = pack(ENTRY, 1, t, before, n)
        end
      end
      if #added > 0 then call('ZADD', key, unpack(added)) end
      call('ZREM', key, unpack(members, from, till))
    end
    if c.lockMember and c.used - back < spec.cap then call('ZREM', key, c.lockMember) end
    return true
  end

  -- In-flight slots are members named by their lease, scored by their expiry in milliseconds.
  local slots, millis = {}, floor(now / 1000)

  local function named(spec, count, score)
    local args = {}
    for i = 1, count do
      args[#args + 1] = score
      args[#args + 1] = pack('>c8H', spec.lease, i)
    end
    return unpack(args)
  end

  function slots.open(key, spec)
    -- A slot that ends too far ahead is nobody's lease.
    local held = probe('ZCOUNT', key, whole(millis + 1), whole(millis + 2 * spec.ttl))
    return { at = now, start = now, used = held or 0, lock = 0, void = not held }
  end

  function slots.charge(key, spec, c, amount)
    if c.void then call('UNLINK', key) end
    call('ZADD', key, named(spec, amount, whole(millis + spec.ttl)))
    call('ZREMRANGEBYSCORE', key, '-inf', whole(millis))
    call('PEXPIRE', key, spec.ttl)
  end

  function slots.leaving() return 0 end

  function slots.refund(key, spec)
    return (probe('ZREM', key, named(spec, -spec.cost)) or 0) > 0
  end

  return { [LOG] = log, [SLOTS] = slots }
end

-- checkRights raises the error that a missing right would raise halfway through
-- a batch, since Redis has no rollback. On a key that does not exist, these change nothing.
function checkRights(key)
  call('SET', key, '', 'XX')
  call('ZADD', key, 'XX', '0', '')
  call('PEXPIRE', key, '1')
  call('ZREM', key, '')
  call('ZRANGEBYLEX', key, '-', '+')
  call('ZLEXCOUNT', key, '-', '+')
  for _, command in ipairs({ 'PTTL', 'UNLINK', 'ZCARD' }) do call(command, key) end
  for _, command in ipairs({ 'ZRANGE', 'ZCOUNT', 'ZREMRANGEBYRANK', 'ZREMRANGEBYSCORE' }) do call(command, key, '0', '0') end
end
