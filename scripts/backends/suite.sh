# Sourced after checks.sh: the two-rank cases of MPICH's threads suite, as checks.

threads=$root/scripts/backends/mpich-threads

# Open MPI's shared-memory transport can stall, with or without threads, once its default of 512 fragments are in use.
export OMPI_MCA_btl_sm_free_list_max=16384 OMPI_MCA_btl_vader_free_list_max=16384

# run_case SUITE CASE LAUNCHER...
run_case() {
    # Shared memory does not reach a spawned job.
    local transport=shm
    [[ $2 == spawn/* ]] && transport=tcp
    TRANSPORT=$transport "$threads" run "$@"
}

# A race may take many runs to show.
fails_in_time() {
    for _ in {1..200}; do
        "$@" || return 0
    done
    return 1
}

# check_suite SUITE RUN [PEER RUN_ON_PEER]
# RUN and RUN_ON_PEER are commands that take a case. One that is listed in tests/excused/SUITE.txt fails without Roving
# too, and is left out. If there is a peer it is run there instead, and it is an error if it never fails.
check_suite() {
    local cases case
    cases=$("$threads" cases "$1")
    while read -r case; do
        if ! grep -qsFx "$case" "$root/tests/excused/$1.txt"; then
            check "suite $case" "$2" "$case"
        elif [[ -n ${3:-} ]]; then
            check "suite $case fails on $3" fails_in_time "$4" "$case"
        elif [[ "suite $case" =~ ${pattern:-} ]]; then
            echo "excused suite $case"
        fi
    done <<<"$cases"
}
