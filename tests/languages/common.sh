# Sourced by the two scripts here, whose arguments are PREFIX [PATTERN]. It leaves them in a scratch folder.

here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
source "$here/../../scripts/checks.sh"
prefix=$(realpath "$1") pattern=${2:-}
strict=(-g -Wall -Wextra -Werror)
runtime=("-L$prefix/lib" -labt "-Wl,-rpath,$prefix/lib" -pthread)
cd "$TEST_FOLDER"
ulimit -c 0

# ends STATUS TEXT COMMAND...: it ends with that status, and prints that.
ends() {
    local output status=0
    output=$("${@:3}" 2>&1) || status=$?
    ((status == $1)) && [[ $output =~ $2 ]] && return
    printf '%s\nexpected status %s, and: %s; the status was %s\n' "$output" "$1" "$2" $status
    return 1
}
