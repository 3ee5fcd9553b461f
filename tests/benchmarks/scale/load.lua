-- For one thread of wrk. Draws each request from a file of addresses, and ends with a line of JSON.
local requests, only_thread = {}, nil
refused, cached, by_second = 0, 0, {}

function setup(thread)
  only_thread = thread
end

function init(arguments)
  math.randomseed(1)
  wrk.headers["Accept-Encoding"] = "gzip"
  for address in io.lines(arguments[1]) do
    requests[#requests + 1] = wrk.format("GET", address)
  end
  started = os.time()
end

function request()
  return requests[math.random(#requests)]
end

function response(status, headers)
  if status ~= 200 then refused = refused + 1 end
  if headers["Age"] then cached = cached + 1 end
  local second = os.time() - started
  by_second[second] = (by_second[second] or 0) + 1
end

function done(summary, latency)
  local errors, counts, fewest = summary.errors, only_thread:get("by_second"), summary.requests
  -- The first and the last are parts of a second.
  for second = 1, math.floor(summary.duration / 1e6) - 1 do
    fewest = math.min(fewest, counts[second] or 0)
  end
  print(string.format(
    '{"requests": %d, "seconds": %f, "errors": %d, "cached": %d, "fewest": %d, "median_ms": %f, "p99_ms": %f}',
    summary.requests,
    summary.duration / 1e6,
    errors.connect + errors.read + errors.write + errors.timeout + only_thread:get("refused"),
    only_thread:get("cached"),
    fewest,
    latency:percentile(50) / 1e3,
    latency:percentile(99) / 1e3
  ))
end
