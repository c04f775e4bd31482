# Sourced by the test scripts: runs named checks, and counts them. `pattern` picks some by name.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
export DEADLINE=${DEADLINE:-120}
TEST_FOLDER=$(mktemp -d)
export TEST_FOLDER
trap 'rm -rf "$TEST_FOLDER"' EXIT
passed=0 failed=0

# two COMMAND...: runs it on two ranks.
two() { "$root/scripts/mpirun" 2 "$@"; }

# check NAME COMMAND...
check() {
    [[ $1 =~ ${pattern:-} ]] || return 0
    local output start=$SECONDS
    if output=$("${@:2}" 2>&1 </dev/null); then
        echo "ok      $1 ($((SECONDS - start)) s)"
        passed=$((passed + 1))
    else
        printf 'FAILED  %s\n%s\n' "$1" "$(tail -n 60 <<<"$output")"
        failed=$((failed + 1))
    fi
}

# conclude SUBJECT: prints the counts, and fails if a check did or none ran.
conclude() {
    echo "$1: $passed passed, $failed failed"
    ((failed == 0 && passed > 0))
}
