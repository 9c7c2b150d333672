-- Forbids TIME in scripts. It runs MULTI in its place, which Redis really does
-- forbid, so the error has the server's own wording and shape.
local redis = (function(real)
  local function withoutTime(run)
    return function(command, ...)
      if command:upper() == 'TIME' then return run('MULTI') end
      return run(command, ...)
    end
  end
  return setmetatable({ call = withoutTime(real.call), pcall = withoutTime(real.pcall) }, { __index = real })
end)(redis)
