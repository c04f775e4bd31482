# Sourced by the scripts that build and run a part of MPICH's test suite. A build is a folder of the cache, in `suite`.

source "$(dirname "${BASH_SOURCE[0]}")/building.sh"
sources=$cache/src/mpich/test/mpi

# configure_suite MPICC [CONFIGURE_OPTION...]: configures the build, and makes the library that every program links.
configure_suite() {
    unpack_source mpich 4.0.2 bookworm
    mkdir -p "$suite"
    cd "$suite"
    logged configure.log "$sources/configure" MPICC="$1" CC="$1" --enable-strictmpi --enable-threads=multiple \
        --disable-fortran --disable-cxx --disable-dependency-tracking "${@:2}"
    # It calls functions that Open MPI's header no longer declares.
    logged make.log make -C dtpools CPPFLAGS=-DOMPI_OMIT_MPI1_COMPAT_DECLS=0
}

# header_has MPICC WORD: whether that MPI's mpi.h has the word, in a declaration or a macro.
header_has() { grep -qw "$2" <("$1" -E -dD -x c - <<<'#include <mpi.h>'); }

# list_of FOLDER: prints the folder's list of cases, which configure has either written or left among the sources.
list_of() {
    if [[ -e $suite/$1/testlist ]]; then
        cat "$suite/$1/testlist"
    else
        cat "$sources/$1/testlist"
    fi
}

# launch_case CASE LAUNCHER...: becomes the launcher. A case is a program's path in the build, and then words of which
# `arg=` and `env=` count here.
launch_case() {
    local words word arguments=()
    read -ra words <<<"$1"
    for word in "${words[@]:1}"; do
        case $word in
        arg=*) arguments+=("${word#arg=}") ;;
        env=*) export "${word#env=}" ;;
        esac
    done
    exec "${@:2}" "$suite/${words[0]}" "${arguments[@]}" 2>&1 </dev/null
}
