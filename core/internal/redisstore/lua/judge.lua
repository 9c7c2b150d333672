-- The general path of the script that decides, and the twin of algo.Decide: for each call, judge every op,
-- and then charge. It leaves alone the counters that the short path has charged, unless a call joins
-- them to one that it could not.
--
-- It carries on with these of short.lua: found and charged, each counter's value before and after; ttls;
-- jointTight; and callsAt, which is where the calls begin on the wire.
--
--   call   how many ops (1 byte); whether it only peeks (1 byte); the ops
--   op     its counter's place in KEYS (1 byte); whether it is a shadow (1 byte); its cost; its lease (8 bytes)
--
-- The keys beside the counters are each quota's previous period, in the same order.
--
-- After the states, the reply has a time for each op that finds or leaves a log too full for its cost: that of the entry which must leave.

local OP, OP_SIZE = '>BBI7c8', 17
local specs, previousKeys, opened, leaving = {}, {}, {}, {}
local log, slots

-- readStretches fills in specs and previousKeys. If a joint counter was tight, it takes back what the short path
-- charged to all joint counters, since any of their calls may now be refused.
local function readStretches()
  local k, position = 0, body
  local side, lastSide = counters, #keys - (id and 1 or 0)
  while k < counters do
    local count, joint = wire:byte(position, position + 1)
    local spec, after = readSpec(position + 9)
    for _ = 1, count do
      k = k + 1
      specs[k] = spec
      if spec.kind == QUOTA and side < lastSide then
        side = side + 1
        previousKeys[k] = keys[side]
      end
      if joint == 1 and jointTight then charged[k] = false end
    end
    position = after
  end
end

-- open returns counter k, with the charges of the calls so far.
local function open(k)
  local c, spec = opened[k], specs[k]
  if c then return c end
  if spec.kind == LOG then
    log = log or loadLog()
    c = log.open(keys[k], spec)
  elseif spec.kind == SLOTS then
    slots = slots or loadSlots()
    c = slots.open(keys[k], spec)
  else
    c = openString(keys[k], spec, found[k], now)
  end
  if spec.kind >= LOG then found[k] = encode(c) end
  opened[k] = c
  return c
end

local function fits(c, cost) return c.lock == 0 and c.load + cost <= c.spec.cap end

-- allFit judges the ops from first to last, which are positions on the wire.
local function allFit(first, last)
  for position = first, last, OP_SIZE do
    local k, shadow, cost = read(OP, wire, position)
    if not fits(open(k), cost) and shadow == 0 then return false end
  end
  return true
end

-- decide serves one call. It marks a counter as taken if more than a peek has reached it, since only then may it be written.
local function decide(first, last, peek)
  -- A lone op that fits is all that there is to judge.
  local admitted = not peek and (first == last or allFit(first, last))
  for position = first, last, OP_SIZE do
    local k, _, cost, lease = read(OP, wire, position)
    local c = open(k)
    local spec = c.spec
    c.taken = c.taken or not peek
    if admitted and fits(c, cost) then
      charge(c, cost)
      if spec.kind == SLOTS then slots.lease(c, lease, cost) end
    end
    if spec.kind == LOG and cost <= spec.cap and c.load + cost > spec.cap then
      leaving[#leaving + 1] = pack('>I7', log.leaving(c, cost))
    end
  end
end

-- mendTTL serves a counter that was not charged. Its key may have lost its TTL, or refill more slowly now.
local function mendTTL(c)
  local spec = c.spec
  local needed = spec.kind == BUCKET and spec.n > 0 and (c.used - 1) * spec.period / spec.n / 1000 or 0
  if call('PTTL', c.key) < math.max(needed, 0) then call('PEXPIRE', c.key, ttlOf(c)) end
end

-- save writes a sorted set, and reports that it did. It leaves a string for store.
local function save(k, c)
  local kind = c.spec.kind
  if c.added == 0 and not c.mustSave then
    if c.load > 0 or c.lock > 0 then mendTTL(c) end
  elseif kind == LOG then
    log.save(c)
    return true
  elseif kind == SLOTS then
    slots.save(c)
    return true
  else
    local inPlace = c.inPlace and c.at == now and c.lock == 0 and c.load <= c.spec.room
    if c.ended then keepPrevious(previousKeys[k], c.ended) end
    charged[k] = encode(c)
    ttls[k] = not inPlace and ttlOf(c)
  end
  return false
end

readStretches()
ttls = ttls or {}
while callsAt <= #wire do
  local size, peek, k = wire:byte(callsAt, callsAt + 2)
  -- The short path has charged all of a call's counters or none, so the first one tells.
  if not charged[k] then decide(callsAt + 2, callsAt + 2 + (size - 1) * OP_SIZE, peek == 1) end
  callsAt = callsAt + 2 + size * OP_SIZE
end

-- A quota cannot start a new period without the key for its previous one. Only a run of one counter lacks that.
local first = opened[1]
if first and first.ended and first.added > 0 and not previousKeys[1] then return pack('>BI7', LACKS_KEY, now) end

local wrote = false
for k = 1, counters do
  local c = opened[k]
  if c and c.taken then wrote = save(k, c) or wrote end
end
wrote = store(charged, ttls, counters) or wrote

local reply = pack('>BI7', DONE, now) .. table.concat(found) .. table.concat(leaving)
if id and (wrote or ARGV[4]) then call('SET', keys[#keys], id .. reply, 'PX', ARGV[3]) end
return reply
