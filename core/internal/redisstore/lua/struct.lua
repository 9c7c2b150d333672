-- For servers that lack the struct library, such as miniredis. It knows only the formats that the scripts use.

local struct = {}

local function sizeOf(digits) return tonumber(digits) or 1 end

function struct.pack(format, ...)
  local values, bytes, n = { ... }, {}, 0
  for digits in format:gmatch('%a(%d*)') do
    n = n + 1
    local value, base = values[n], #bytes
    for i = 1, sizeOf(digits) do bytes[base + i] = 0 end
    for i = sizeOf(digits), 1, -1 do
      bytes[base + i] = value % 256
      value = math.floor(value / 256)
    end
  end
  return string.char(unpack(bytes))
end

function struct.unpack(format, data, from)
  local values, position = {}, from or 1
  for code, digits in format:gmatch('(%a)(%d*)') do
    local last, value = position + sizeOf(digits) - 1, 0
    if code == 'c' then
      value = data:sub(position, last)
    else
      for i = position, last do value = value * 256 + data:byte(i) end
    end
    values[#values + 1] = value
    position = last + 1
  end
  values[#values + 1] = position
  return unpack(values)
end
