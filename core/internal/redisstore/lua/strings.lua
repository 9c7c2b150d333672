-- What the general path and change.lua share, and the counters that are kept in strings.
--
-- An open counter is a table: its key and spec; at, start, used, aux, lock and load as of now;
-- mustSave, as from advance; ended, a quota's period that is over; and added, which is charged but not yet saved.

-- digits writes a number as Redis takes it. Formatting is slow, and the commonest number is 0.
local function digits(n) return n == 0 and '0' or string.format('%.0f', n) end

local function readSpec(position)
  local kind, n, period, from, till, nextEnd, renewEvery, ttl, room, cap, lockout, after =
    read('>BI7I7I7I7I7I7I7I7I7I7', wire, position)
  return {
    kind = kind, n = n, period = period, from = from, till = till, nextEnd = nextEnd,
    renewEvery = renewEvery, ttl = ttl, room = room, cap = cap, lockout = lockout,
  }, after
end

-- charge is the twin of Op.Charge.
local function charge(c, cost)
  local amount, hadRoom = c.used + cost > MAX_USED and MAX_USED - c.used or cost, c.load < c.spec.cap
  c.used = c.used + amount
  c.load = c.load + amount
  c.added = c.added + amount
  if c.spec.lockout > 0 and hadRoom and c.load >= c.spec.cap then c.lock = math.max(c.lock, c.at + c.spec.lockout) end
end

-- ttlOf returns the TTL of c's key in ms. A lockout, an overrun and a clock that is behind lengthen the usual one.
local function ttlOf(c)
  local spec = c.spec
  local extra = (c.lock > c.at and c.lock or c.at) - now
  if spec.kind == BUCKET and c.used > spec.cap and spec.n > 0 then
    extra = extra + math.min((c.used - spec.cap) * spec.period / spec.n, 100 * YEAR)
  elseif spec.kind == QUOTA then
    extra = extra + math.max(c.aux - math.max(spec.till, now), 0)
  end
  if extra > 0 then return digits(spec.ttl + extra / 1000 + 1) end
  spec.ttlText = spec.ttlText or digits(spec.ttl)
  return spec.ttlText
end

local function encode(c)
  if c.lock == 0 then return pack(STATE, 1, c.at, c.at - c.start, c.used, c.aux) end
  return pack(LOCKED, 129, c.at, c.at - c.start, c.used, c.aux, c.lock)
end

-- openAsWritten returns a stored value as of its last write. A damaged one counts as unused.
local function openAsWritten(key, spec, value)
  local written = (#value == 28 or #value == 35) and read('>I7', value, 2) or 0
  local at, start, used, aux, lock, load = advance(value, written, spec.kind, spec.n, spec.period, 0, 0, 0, 1)
  if not at or written > now + YEAR then return openAsWritten(key, spec, EMPTY) end
  return { key = key, spec = spec, at = at, start = start, used = used, aux = aux, lock = lock, load = load }
end

-- openString returns a stored value as of time. A damaged one counts as unused.
local function openString(key, spec, value, time)
  local at, start, used, aux, lock, load, inPlace, mustSave, ended =
    advance(value, time, spec.kind, spec.n, spec.period, spec.from, spec.till, spec.nextEnd, spec.renewEvery)
  if not at then return openString(key, spec, EMPTY, time) end
  return {
    key = key, spec = spec, at = at, start = start, used = used, aux = aux, lock = lock, load = load,
    inPlace = inPlace, mustSave = mustSave, ended = ended and openAsWritten(key, spec, value), added = 0,
  }
end

-- readSet runs a command on a sorted set. It returns nothing if the key has another type, which counts as damage.
local function readSet(...)
  local reply = redis.pcall(...)
  if type(reply) ~= 'table' or not reply.err then return reply end
  if not reply.err:find('WRONGTYPE') then call(...) end
end
