# Sourced by the scripts that run the tests under a tool.

# excuse TOOL: prints which tests cannot run under that tool and why, and sets `skips` to the arguments that skip them.
excuse() {
    local tools name reason
    skips=()
    while read -r tools name reason; do
        [[ ,$tools, == *,$1,* ]] || continue
        name=${name%:}
        if [[ -z $reason ]] || ! grep -rqE "(fn |TEST\()$name\b" --include='*.rs' --include='*.c' {.,sync,ult}/tests; then
            echo "tests/excused/tools.txt: $name is not a test, or has no reason" >&2
            return 1
        fi
        echo "not run under $1: $name, because $reason"
        skips+=(--skip "$name")
    done < <(grep -v '^#' tests/excused/tools.txt)
}
