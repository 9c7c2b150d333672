-- For servers that lack the struct library, such as miniredis. It knows only the formats that the scripts use.

local struct = {}

local function sizeOf(digits) return tonumber(digits) or 1 end

function struct.pack(format, ...)
  local values, parts = { ... }, {}
  for code, digits in format:gmatch('(%a)(%d*)') do
    local value, text = values[#parts + 1], ''
    if code == 'c' then
      text = value
    else
      for _ = 1, sizeOf(digits) do
        text = string.char(value % 256) .. text
        value = math.floor(value / 256)
      end
    end
    parts[#parts + 1] = text
  end
  return table.concat(parts)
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
