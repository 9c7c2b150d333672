-- struct.pack keeps only the low 32 bits of an I7, as Garnet's does.
local struct = (function(real)
  local function pack(format, ...)
    local values, i = { ... }, 0
    for code in format:gmatch('%a%d*') do
      if code ~= 'x' then i = i + 1 end
      if code == 'I7' then values[i] = values[i] % 2 ^ 32 end
    end
    return real.pack(format, unpack(values))
  end
  return { pack = pack, unpack = real.unpack, size = real.size }
end)(struct)
