-- giveBack is the twin of Op.Settle, for a refund to a string. It takes the
-- stored value and its advanced state, and returns what finish does, or nothing.
function giveBack(spec, now, value, at, start, used, aux, lock, load)
  local kind, period, back, since = spec.kind, spec.period, -spec.cost, spec.since
  -- Judge as of when a lockout began: a refunded request must not have caused it.
  if lock > 0 then at, start, used, aux, lock, load = advance(value, 0, kind, spec.n, period) end
  if since >= start then
    if kind == BUCKET then -- what has refilled since then was given back already
      local charged = pack(STATE, 1, since, 0, spec.depth, spec.part)
      local left = select(3, advance(charged, math.max(at, since), kind, spec.n, period))
      if left > 0 and back >= math.min(left, used) then aux = 0 end
      back = math.min(back, left)
    end
    back = math.min(back, used)
    used, load = used - back, load - back
  elseif kind == SLIDING and since >= start - period then
    back = math.min(back, aux)
    aux = aux - back
    load = used + muldiv(aux, period - (at - start), 0, period)
  else
    return
  end
  if back > 0 then return finish(spec, now, at, start, used, aux, load < spec.cap and 0 or lock) end
end
