-- Sends each request with a key picked at random. Arguments: the header, and a file of keys.
-- The last line of output is "result", then: answers, those with a status of 400 or more,
-- socket errors, and the duration, p50 and p99 in microseconds.
local requests = {}

function init(args)
  local header, keys = args[1], args[2]
  for key in io.lines(keys) do
    requests[#requests + 1] = wrk.format(nil, nil, { [header] = key })
  end
end

function request()
  return requests[math.random(#requests)]
end

function done(summary, latency)
  local errors = summary.errors
  io.write(string.format('result %d %d %d %d %d %d\n',
    summary.requests, errors.status, errors.connect + errors.read + errors.write + errors.timeout,
    summary.duration, latency:percentile(50), latency:percentile(99)))
end
