# Sourced by `run`: follows docs/tutorial.md, with its own programs, changes and commands.

# changed NUMBER...: makes the tutorial's changes of those numbers to blocks.c.
changed() {
    local number source old new
    for number; do
        source=$(<blocks.c)
        old=$(block tutorial.md diff "$number" | sed -n 's/^[ -]//p')
        new=$(block tutorial.md diff "$number" | sed -n 's/^[ +]//p')
        [[ $source == *"$old"* ]] && echo "${source/"$old"/"$new"}" >blocks.c || return
    done
}

# step NUMBER TEXT...: the commands of that number print all that.
step() {
    eval "$(block tutorial.md sh "$1")" >printed 2>&1 || true
    has printed "${@:2}" || { cat printed && echo "step $1 was to print: ${*:2}" && return 1; }
}

follows_the_tutorial() (
    mpicc() { "${compile[@]}" "$@"; }
    mpirun() { [[ $1 == -n ]] && "$root/scripts/mpirun" "${@:2}"; }
    make() { [[ $1 == install ]] && ln -s "$prefix" "${2#PREFIX=}"; }
    local works='rank 1: the last block is 3'
    cd "$(mktemp -d -p "$TEST_FOLDER")" && HOME=$PWD
    unset ROVING_WORKERS ROVING_NAP ROVING_STALL_TIMEOUT
    block tutorial.md c >blocks.c &&
        step 1 && step 2 "$works" &&
        changed 1 2 3 4 5 && step 3 "$works" && cp blocks.c right.c &&
        changed 6 && step 4 "^$(block tutorial.md text | head -n 1)" 'in update at .*blocks.c' && cp right.c blocks.c &&
        changed 7 && step 5 'stack overflow in ULT "block [0-9]+".*ROVING_STACK_SIZE' && step 6 "$works" &&
        changed 8 && step 7 'collectives overlap: ULT "block [0-9]+" calls MPI_Allreduce' "$works"
)

check "the tutorial" follows_the_tutorial
