# Sourced by the test scripts: runs named checks, and counts them. `pattern` picks some by name.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
export DEADLINE=${DEADLINE:-120}
TEST_FOLDER=$(mktemp -d)
export TEST_FOLDER
trap 'rm -rf "$TEST_FOLDER"' EXIT
passed=0 failed=0 aside_names=() aside_jobs=()

# two COMMAND...: runs it on two ranks.
two() { "$root/scripts/mpirun" 2 "$@"; }

# with NAME=VALUE COMMAND...
with() { (export "${1?}" && "${@:2}"); }

# block PAGE LANGUAGE [NUMBER]: prints the page's first code block in that language, or the one of that number.
block() {
    awk -v fence="\`\`\`$2" -v wanted="${3:-1}" \
        '/^```/ { is_inside = $0 == fence && ++seen == wanted; next } is_inside' "$root/docs/$1"
}

# check NAME COMMAND...
check() {
    [[ $1 =~ ${pattern:-} ]] || return 0
    local output start=$SECONDS
    if output=$("${@:2}" 2>&1 </dev/null); then
        echo "ok      $1 ($((SECONDS - start)) s)"
        passed=$((passed + 1))
    else
        printf 'FAILED  %s\n%s\n' "$1" "$(tail -n 200 <<<"$output")"
        failed=$((failed + 1))
    fi
}

# check_aside NAME COMMAND...: for a command that idles for long. It runs beside the later checks, until `conclude`.
check_aside() {
    [[ $1 =~ ${pattern:-} ]] || return 0
    "${@:2}" >"$TEST_FOLDER/aside-${#aside_jobs[@]}" 2>&1 </dev/null &
    aside_names+=("$1") aside_jobs+=($!)
}

# replay FILE STATUS
replay() { cat "$1" && return "$2"; }

# conclude SUBJECT: prints the counts, and fails if a check did or none ran.
conclude() {
    local index status
    for index in "${!aside_jobs[@]}"; do
        status=0
        wait "${aside_jobs[index]}" || status=$?
        check "${aside_names[index]}" replay "$TEST_FOLDER/aside-$index" $status
    done
    echo "$1: $passed passed, $failed failed"
    ((failed == 0 && passed > 0))
}
