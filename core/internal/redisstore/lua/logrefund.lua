-- Refunds and credits to a sliding log.
--
-- Taking a cost out of an entry leaves a gap in the running totals, and the log counts the gap until
-- the entries on one side of it are renumbered. That is done at once if they are few. Otherwise
-- Go sends sweeps, each of which pushes the gap, with any others that it meets, toward the log's end.

-- renumber gives members the totals that close all gaps between them. They follow an entry that ends
-- at total or, with backward set, lead up to one that begins at it.
local function renumber(log, key, members, total, backward)
  local added, removed = {}, {}
  for i = 1, #members do
    local member = members[backward and #members + 1 - i or i]
    local at, before, cost = log.entry(member)
    if at then
      local wanted = backward and (total - cost) % WRAP or total
      total = backward and wanted or (total + cost) % WRAP
      if before ~= wanted then
        added[#added + 1] = '0'
        added[#added + 1] = pack(ENTRY, 1, at, wanted, cost)
        removed[#removed + 1] = member
      end
    end
  end
  if #removed == 0 then return end
  -- Adding before removing keeps the key and its TTL.
  call('ZADD', key, unpack(added))
  call('ZREM', key, unpack(removed))
end

-- closeGap closes the gap after time, if the action may renumber enough entries. Otherwise it returns
-- the time that the gap now follows, and how many entries are still after it. A sweep moves the gap on meanwhile.
local function closeGap(log, c, time, action)
  local key, most = c.key, action == REFUND and NEAR_ENTRIES or SWEEP_ENTRIES
  local rank = log.countBefore(key, time + 1)
  if rank <= c.stale then return end
  local pair = call('ZRANGE', key, digits(rank - 1), digits(rank))
  local earlier, earlierBefore, earlierCost = log.entry(pair[1])
  local later, laterBefore = log.entry(pair[2])
  if not earlier or not later then return end
  local total = (earlierBefore + earlierCost) % WRAP
  if total == laterBefore and action ~= SWEEP_AGAIN then return end

  local after = call('ZCARD', key) - rank
  if total ~= laterBefore and rank - c.stale <= math.min(after, most) then
    return renumber(log, key, call('ZRANGE', key, digits(c.stale), digits(rank - 1)), laterBefore, true)
  end
  if after > most and action == REFUND then return time, after end
  local members = call('ZRANGE', key, digits(rank), digits(rank + most - 1))
  renumber(log, key, members, total, false)
  if after > most then return log.entry(members[most]) or time + 1, after - most end
end

-- refundLog takes amount off the entry that was made at since, if that still counts. It reports whether it did.
local function refundLog(log, c, amount, since)
  if not c.newest or c.mustSave or since <= c.at - c.spec.period then return false end
  local member = call('ZRANGEBYLEX', c.key, '[' .. pack('>BI7', 1, since), '+', 'LIMIT', '0', '1')[1]
  local at, before, cost = log.entry(member)
  if at ~= since then return false end
  local back = math.min(amount, cost)
  if back == 0 then return false end
  if back < cost then call('ZADD', c.key, '0', pack(ENTRY, 1, at, before, cost - back)) end
  call('ZREM', c.key, member)
  c.load = c.load - back
  return true
end

-- creditLog takes up to amount off the newest entries, and returns how much that was.
local function creditLog(log, c, amount)
  local back = math.min(amount, c.load)
  if back == 0 then return 0 end
  local rank = log.search(c, back)
  local member = call('ZRANGE', c.key, digits(rank), digits(rank))[1]
  local at, before, cost = log.entry(member)
  if not at then return 0 end
  local left = math.min((c.total - before) % WRAP - back, cost)
  local newest = log.countBefore(c.key, c.start + c.step + 1) - 1
  if newest > rank then call('ZREMRANGEBYRANK', c.key, digits(rank + 1), digits(newest)) end
  if left < cost then
    if left > 0 then call('ZADD', c.key, '0', pack(ENTRY, 1, at, before, left)) end
    call('ZREM', c.key, member)
  end
  c.load = c.load - back
  return back
end

-- setLock shortens a log's lock, or with 0 removes it.
local function setLock(c, lock)
  if lock == c.lock then return end
  if lock > 0 then call('ZADD', c.key, '0', pack('>BI7', 255, lock)) end
  call('ZREM', c.key, c.lockMember)
end
