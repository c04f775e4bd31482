# Sourced by the scripts that keep tools and builds in the cache, outside the tree.

cache=${MPI_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/roving}

# logged LOG COMMAND...: runs a long command quietly, and shows the end of its output if it fails.
logged() {
    local log=$1
    shift
    "$@" >"$log" 2>&1 && return
    tail -n 30 "$log" >&2
    echo "failed: $* (see $log)" >&2
    return 1
}

# conda_install PREFIX ARGUMENT...: installs packages from conda-forge in a new prefix in the cache.
conda_install() {
    mkdir -p "$cache"
    logged "$1.log" micromamba create --yes --prefix "$1" --override-channels --channel conda-forge "${@:2}"
}
