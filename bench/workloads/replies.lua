-- For wrk: counts the replies that are not a 200 holding the text given as the script's argument,
-- and ends the output with a line of JSON.

local threads = {}

function setup(thread)
  table.insert(threads, thread)
end

function init(args)
  expected = args[1]
  wrong = 0
end

function response(status, headers, body)
  if status ~= 200 or not body:find(expected, 1, true) then
    wrong = wrong + 1
  end
end

function done(summary, latency)
  local all_wrong = 0
  for _, thread in ipairs(threads) do
    all_wrong = all_wrong + thread:get("wrong")
  end
  local errors = summary.errors
  print(string.format(
    '{"calls": %d, "seconds": %f, "median_ms": %f, "wrong": %d, "errors": %d}',
    summary.requests, summary.duration / 1e6, latency:percentile(50) / 1e3, all_wrong,
    errors.connect + errors.read + errors.write + errors.timeout))
end
