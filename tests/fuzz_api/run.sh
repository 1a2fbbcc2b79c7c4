#!/bin/sh
# Tests the demo service against openapi.yaml. Run it through `make fuzz-api`.
set -eu
if [ "$(ip -o link | wc -l)" -ne 1 ]; then
    echo "this needs a network namespace with only loopback; run make fuzz-api" >&2
    exit 2
fi
ip link set lo up
root=$PWD
cd "$(mktemp -d)"
"$root/target/debug/netweir" serve --demo --port 6800 >daemon.log 2>&1 &
daemon=$!
trap 'kill $daemon; wait $daemon; rm -r "$PWD"' EXIT
export no_proxy='*'
until SHOP=$(grep -oP 'The shop is at \K\S+' daemon.log); do kill -0 $daemon; sleep 0.1; done
export SHOP
fuzz() {
    "$root/target/schemathesis/bin/st" --config-file "$root/tests/fuzz_api/schemathesis.toml" \
        run http://127.0.0.1:6800/openapi.yaml "$@"
}
# These two go last: after them a job may never end, and a call that waits for it would time out.
holds='^POST (/drain|.*/pause)$'
fuzz --exclude-name-regex "$holds" --max-time 60 "$@"
fuzz --include-name-regex "$holds" --max-time 5
! grep -A3 panicked daemon.log
