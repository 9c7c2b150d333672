-- The short path of the script that decides. If every counter is a string with room for all that is
-- asked of it, no call can be refused, and so the calls need not be looked at. Each key is in KEYS once.
--
-- The body of ARGV[1] is stretches of counters that are alike, and then the calls, which judge.lua reads.
--   stretch  how many counters (1 byte); whether a call joins them to others (1 byte); the sum of
--            the costs to be charged to each; a spec
--   spec     kind (1 byte), n, period, from, till, nextEnd, renewEvery, TTL in ms, room, capacity, lockout
--
-- Up to room, a charge needs neither a lockout nor a longer TTL. A counter is tight if it needs the general path
-- for that or any other reason, and joint if a call joins it to others.
--
-- The reply goes on with the state in which each counter was found. Go works out the answers from those.

-- store writes the strings, each in place unless it has a TTL in ttls. Redis has no rollback, so it comes last.
local function store(values, ttls, count)
  local call, keys, wrote = redis.call, KEYS, false
  for k = 1, count do
    local value = values[k]
    if value then
      if ttls and ttls[k] then call('SET', keys[k], value, 'PX', ttls[k]) else call('SETRANGE', keys[k], '0', value) end
      wrote = true
    end
  end
  return wrote
end

local found = call('MGET', unpack(keys, 1, counters))
local charged, ttls = { false }, nil
local anyTight, jointTight = false, false

local last, callsAt = 0, body
while last < counters do
  local count, joint, amount, kind, n, period, from, till, nextEnd, renewEvery, ttl, room, after =
    read('>BBI7BI7I7I7I7I7I7I7I7', wire, callsAt)
  local ttlText
  for k = last + 1, last + count do
    local value = found[k] or EMPTY
    local at, start, used, aux, lock, load, inPlace, mustSave, ended
    if kind < LOG then
      at, start, used, aux, lock, load, inPlace, mustSave, ended = advance(value, now, kind, n, period, from, till, nextEnd, renewEvery)
    end
    found[k] = at and value or EMPTY
    if at ~= now or lock > 0 or load + amount > room or mustSave or ended then
      anyTight = true
      jointTight = jointTight or joint == 1
    elseif amount > 0 then
      charged[k] = pack(STATE, 1, at, at - start, used + amount, aux)
      if not inPlace then
        ttlText = ttlText or string.format('%.0f', ttl)
        ttls = ttls or {}
        ttls[k] = ttlText
      end
    end
  end
  last = last + count
  callsAt = after + 14 -- past the capacity and the lockout
end

if not anyTight then
  local reply = pack('>BI7c0', DONE, now, counters == 1 and found[1] or table.concat(found))
  if store(charged, ttls, counters) and id then call('SET', keys[#keys], id .. reply, 'PX', ARGV[3]) end
  return reply
end
-- Lua builds each function anew on every call, which is why the general path's come after this point.
