-- In-flight slots. Each is a member that is named by its lease and its number, and scored by its expiry in ms.

-- loadSlots is called only if slots are at hand, since building these functions takes time.
local function loadSlots()
  local slots, millis = {}, math.floor(now / 1000)

  function slots.open(key, spec)
    -- A slot that ends too far ahead is nobody's lease.
    local held = readSet('ZCOUNT', key, digits(millis + 1), digits(millis + 2 * spec.ttl))
    return {
      key = key, spec = spec, at = now, start = now, used = held or 0, aux = 0, lock = 0, load = held or 0, added = 0,
      unusable = not held, members = {},
    }
  end

  -- slots.lease notes count slots for save to add or renew.
  function slots.lease(c, lease, count)
    local members, expiry = c.members, digits(millis + c.spec.ttl)
    for i = 1, count do
      members[#members + 1] = expiry
      members[#members + 1] = lease .. pack('>I2', i)
    end
  end

  function slots.save(c)
    if c.unusable then call('UNLINK', c.key) end
    call('ZADD', c.key, unpack(c.members))
    call('ZREMRANGEBYSCORE', c.key, '-inf', digits(millis))
    call('PEXPIRE', c.key, digits(c.spec.ttl))
  end

  -- slots.free reports whether any of the lease's slots was held.
  function slots.free(key, lease, count)
    local members = {}
    for i = 1, count do members[i] = lease .. pack('>I2', i) end
    return (readSet('ZREM', key, unpack(members)) or 0) > 0
  end

  return slots
end
