-- struct.unpack rounds its numbers to 24 bits, as a Lua built on 32-bit floats would.
local struct = (function(real)
  local function read(...)
    local values = { real.unpack(...) }
    for i, value in ipairs(values) do
      if type(value) == 'number' then values[i] = real.unpack('f', real.pack('f', value)) end
    end
    return unpack(values)
  end
  return { pack = real.pack, unpack = read, size = real.size }
end)(struct)
