-- Sliding logs. The members of the sorted set all score 0, and so sort by their bytes: format (1), time, the
-- running total before the entry, and its cost. The sum of any span is then one subtraction, modulo WRAP.
-- A lock is a last member: 255 and its end.

-- loadLog is called only if a log is at hand, since building these functions takes time.
local function loadLog()
  local log = {}

  -- log.entry returns a member's time, total before, and cost; or nothing if it is no entry.
  function log.entry(member)
    if not member or #member ~= 22 then return end
    local format, at, before, cost = read(ENTRY, member)
    if format == 1 and at <= now + YEAR and before < WRAP and cost <= MAX_USED then return at, before, cost end
  end

  local function ranked(key, rank)
    local text = digits(rank)
    return log.entry(call('ZRANGE', key, text, text)[1])
  end

  -- log.countBefore returns how many members are older than time.
  function log.countBefore(key, time)
    return call('ZLEXCOUNT', key, '-', '(' .. pack('>BI7', 1, time))
  end

  -- readEnd fills in c's newest member and its lockout. It returns false if the key does not exist.
  local function readEnd(c)
    local tail = readSet('ZRANGE', c.key, '-2', '-1')
    if not tail then return true end
    c.newest = tail[#tail]
    if c.newest and #c.newest == 8 and c.newest:byte() == 255 then
      c.lockMember = c.newest
      c.newest = tail[#tail - 1]
      local lock = read('>I7', c.lockMember, 2)
      if lock < now + 6 * YEAR then c.lock = lock end
    end
    return #tail > 0
  end

  -- log.open returns a log as of now. With asOfLockout, one that is locked is as of its newest entry.
  -- Besides the usual fields it has total, the running total; stale, how many members have left the window;
  -- step, how far the clock has stepped back; and unusable, which is set if the key is damaged or wholly stale.
  function log.open(key, spec, asOfLockout)
    local c = {
      key = key, spec = spec, at = now, start = now, used = 0, aux = 0, lock = 0, load = 0, added = 0,
      total = 0, stale = 0, step = 0,
    }
    if not readEnd(c) then return c end
    local last, before, cost = log.entry(c.newest)
    c.mustSave = last and last - now > CLOCK_JITTER and last - now > spec.period / LOG_SAMPLES
    if c.mustSave then c.step = last - now end
    c.lock = c.lock - c.step > now and c.lock - c.step or 0
    local at = now
    if last and (last > now or asOfLockout and c.lock > 0) then at = last end
    c.at = at - c.step
    c.start = c.at

    local cutoff, first, base = at - spec.period, nil, nil
    if last and last > cutoff then first, base = ranked(key, 0) end
    if first and first <= cutoff then
      c.stale = log.countBefore(key, cutoff + 1)
      first, base = ranked(key, c.stale)
    end
    if not first or (before + cost - base) % WRAP > MAX_USED then
      c.unusable = true
      c.newest = nil
      c.stale = 0
      return c
    end
    c.start = last - c.step
    c.total = (before + cost) % WRAP
    c.used = (c.total - base) % WRAP
    c.load = c.used
    c.aux = c.total
    return c
  end

  -- rewind moves the entries back by the clock's step. So that this is quick, a long log keeps
  -- LOG_SAMPLES of them, each of which takes over the costs of those just before it.
  local function rewind(c)
    local live = log.countBefore(c.key, c.start + c.step + 1) - c.stale
    local samples = math.min(live, LOG_SAMPLES)
    local total, members = (c.total - c.used + c.added) % WRAP, {}
    for i = 1, samples do
      local at, before, cost = ranked(c.key, c.stale + math.floor(i * live / samples) - 1)
      if at then
        c.newest = pack(ENTRY, 1, at - c.step, total, (before + cost - total) % WRAP)
        members[#members + 1] = '0'
        members[#members + 1] = c.newest
        total = (before + cost) % WRAP
      end
    end
    call('UNLINK', c.key)
    call('ZADD', c.key, unpack(members))
    c.stale = 0
  end

  -- append adds what was charged. All the requests of one instant share an entry.
  local function append(c)
    if c.newest and c.start == c.at then
      local _, before, cost = log.entry(c.newest)
      call('ZADD', c.key, '0', pack(ENTRY, 1, c.at, before, cost + c.added))
      call('ZREM', c.key, c.newest)
    else
      call('ZADD', c.key, '0', pack(ENTRY, 1, c.at, c.total, c.added))
    end
    -- A few at a time, so that no call pays for a whole window's expiry.
    if c.stale > 0 then call('ZREMRANGEBYRANK', c.key, '0', digits(math.min(c.stale, 64) - 1)) end
  end

  function log.save(c)
    if c.unusable then
      call('UNLINK', c.key)
    elseif c.mustSave then
      rewind(c)
    end
    if c.added > 0 then append(c) end
    if c.lockMember then call('ZREM', c.key, c.lockMember) end
    if c.lock > 0 then call('ZADD', c.key, '0', pack('>BI7', 255, c.lock)) end
    call('PEXPIRE', c.key, ttlOf(c))
  end

  -- log.search returns the rank and the time of the first entry after which at most mayStay has been charged.
  function log.search(c, mayStay)
    local function timeIfEnough(rank)
      local at, before, own = ranked(c.key, rank)
      if not at then return c.start end
      return (c.total - before - own) % WRAP <= mayStay and at - c.step
    end
    local low = c.stale
    local time = timeIfEnough(low)
    if time then return low, time end
    local high = call('ZCARD', c.key) - 1
    time = c.start
    while high - low > 1 do
      local middle = math.floor((low + high) / 2)
      local at = timeIfEnough(middle)
      if at then
        high = middle
        time = at
      else
        low = middle
      end
    end
    return high, time
  end

  -- log.leaving returns the time of the entry that must leave before cost fits.
  function log.leaving(c, cost)
    local mayStay = c.spec.cap - cost - c.added
    if mayStay < 0 then return c.at end
    local _, time = log.search(c, mayStay)
    return time
  end

  return log
end
