-- How every script begins. script.go lists the files of each, and the constants that they share with Go.
-- Before this file it puts clock, which is the server's time or nil, and if need be struct.lua.
--
-- Numbers on the wire are unsigned and big-endian: 1 byte where it says so, and otherwise 7.
-- Times are microseconds. Every number is an integer below 2^53, and so exact in Lua.
--
-- KEYS     the counters; then any keys beside them; then the receipt, if there is one.
-- ARGV[1]  not before, not after, the time if the script is not to read it, how many counters (1 byte);
--          then what short.lua or change.lua describes.
-- ARGV[2]  this run's ID (8 bytes), if there is a receipt.
-- ARGV[3]  the receipt's TTL in ms.
-- ARGV[4]  present if an earlier attempt may still be on its way. A run that changes nothing leaves no receipt
--          except then, or that attempt could be applied after the callers were told otherwise.
--
-- A reply begins with a status (1 byte) and the time. A receipt is the ID and the reply.
--
-- miniredis miscompiles an assignment to several variables that also reads one of them. Write none.

local call, pack, read = redis.call, struct.pack, struct.unpack
local keys, wire, id = KEYS, ARGV[1], ARGV[2]

if id and call('GETRANGE', keys[#keys], '0', '7') == id then
  return call('GETRANGE', keys[#keys], '8', '-1')
end

local notBefore, notAfter, now, counters, body = read('>I7I7I7B', wire)
if clock then now = clock[1] * 1e6 + clock[2] end
-- Outside this range the callers have gone, or a quota's period is another than the one that was sent.
if now < notBefore or now > notAfter then return pack('>BI7', UNTIMELY, now) end
