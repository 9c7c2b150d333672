-- The script that asks what became of an earlier run. start.lua has found no receipt, so it has not happened.
-- This leaves one in its place, so that a copy which is still on its way never will.

local reply = pack('>BI7', CANCELLED, now)
call('SET', keys[#keys], id .. reply, 'PX', ARGV[3])
return reply
