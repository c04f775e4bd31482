# Sourced by `run`: what is right on the stock MPI is right under the interposer, or stops with its cure.

programs=$here/programs

# build NAME ARGUMENT...: compiles programs/NAME.c, once, as ./NAME.
build() { [[ -e $1 ]] || "${compile[@]}" "$programs/$1.c" "${mpi_folders[@]}" "${@:2}" -o "$1"; }

# The standard's C compiler wrapper takes C++ too, and not every MPI has one for C++.
catches() {
    [[ -e throwing ]] || "${link[@]}" -std=c++17 -Wall -Wextra -Werror -Wno-stringop-overflow "-I$root/abt/include" \
        -DOMPI_SKIP_MPICXX -DMPICH_SKIP_MPICXX "$programs/throwing.cpp" "${runtime[@]}" -lstdc++ -o throwing || return
    two "$@"
}

# profiles WAY COMMAND...
profiles() {
    local counts='2 inits, 4 exchanges, 2 barriers, 0 others' profiler=$TEST_FOLDER/profiler
    build profiler -shared -fPIC && build profiled "${runtime[@]}" || return
    case $1 in
    before) prints "$counts" two env "LD_PRELOAD=$profiler" "${@:2}" ./profiled ;;
    after) prints "$counts" two "${@:2:2}" --for ./profiled -- sh -c 'LD_PRELOAD=$LD_PRELOAD:$0 exec ./profiled' "$profiler" ;;
    *)
        [[ $1 == shared ]] || profiler=$programs/profiler.c
        "${compile[@]}" "$programs/profiled.c" "$profiler" "${mpi_folders[@]}" "${runtime[@]}" -o "profiled-$1" &&
            prints "$counts" two "${@:2}" "./profiled-$1"
        ;;
    esac
}

# A call with a method that the interposer reached by the linker would come back to the interposer.
never_calls_itself() {
    ! grep -Fxf <(sed 'p; s/^/P/' "$root/pmpi/exports.txt") <(readelf --relocs --wide "$interposer" | awk '{ print $5 }')
}

loads() { build loader -ldl "-Wl,-rpath,$prefix/lib" && two "${interposed[@]}" ./loader "$1"; }

# Shared memory does not reach a spawned job.
spawns() { build spawner "${runtime[@]}" && TRANSPORT=tcp "$root/scripts/mpirun" 1 "$@" ./spawner; }

with_openmp() { build openmp -fopenmp "${runtime[@]}" && OMP_WAIT_POLICY=passive two "$@"; }

a_stuck_region_is_reported() {
    local output
    "${compile[@]}" "$programs/openmp.c" "${mpi_folders[@]}" -fopenmp "${runtime[@]}" -o stuck || return
    output=$(DEADLINE=20 ROVING_NAP=1ms OMP_WAIT_POLICY=passive two "${every_rank[@]}" ./stuck stuck 2>&1) || true
    echo "$output"
    (($(grep -c 'OpenMP parallel region.*outside the region' <<<"$output") == 2))
}

regions_of_ults_suspend() {
    "${compile[@]}" -DLIBRARY -shared -fPIC "$programs/openmp_on_ults.c" "${runtime[@]}" -o libomp_on_ults.so &&
        build openmp_on_ults "$TEST_FOLDER/libomp_on_ults.so" && timeout "$DEADLINE" ./openmp_on_ults
}

rounds_in_threads() { build rounding -pthread -lm && two "${every_rank[@]}" ./rounding; }

takes_turns() {
    block safety.md c >recipe.c &&
        build turns recipe.c "${runtime[@]}" && two "${every_rank[@]}" ./turns
}

check_aside "same: a ULT that is stuck in an OpenMP region is reported" a_stuck_region_is_reported

alike=(data_at_absolute_addresses_is_replaced a_handler_may_wait_and_jump a_reduction_rounds_as_its_caller_does
    file_calls_keep_their_order a_file_query_waits_for_its_turn a_collective_in_a_callback_meets_one_outside
    an_empty_type_matches_a_count_of_zero collective_writes_end_in_order)
for command in exec run; do
    start=("$prefix/bin/roving" "$command" --)
    check "same: addresses, handlers, rounding, files and callbacks, under $command" two "${start[@]}" "$cases" "${alike[@]}"
    check "same: handlers throw to their callers, under $command" catches "${start[@]}" ./throwing
    check "same: OpenMP regions keep their threads, under $command" with_openmp "${start[@]}" ./openmp
    # MPICH 4 cannot spawn over UCX.
    if is_open_mpi || has_mpi 5; then
        check "same: spawned ranks yield, under $command" spawns "${start[@]}"
    fi
done
check "same: handlers throw in a program with no ULTs" unwatched catches "${interposed[@]}" ./throwing plain
check "same: an OpenMP that is built on ULTs still suspends them" regions_of_ults_suspend
check "same: reductions round differently, under exec" run reductions_that_round_differently_cross
check "same: reductions round differently, and run names the cure" \
    fails_with 'integers are reduced.*ROVING_COLLECTIVES=offload' run_on_every_rank reductions_that_round_differently_cross
check "same: the manual's turns at a library" takes_turns
check "same: libabt.so.1 is opened by its name" loads libabt.so.1
check "same: libabt.so.1 is opened by its path" loads "$prefix/lib/libabt.so.1"
check "same: a window at the lowest level" run a_window_at_the_lowest_level
check "same: a handler is set while a window is made" run a_handler_is_set_while_a_window_is_made
check "same: a thread's reduction is rounded by no other thread" unwatched rounds_in_threads
if has_mpi 4; then
    check "same: a handler that is given at creation" run a_handler_that_is_given_at_creation_hears_the_error
fi
if [[ $(macro MPICH_NUMVERSION) == [0-9]* ]]; then
    check "same: a duplicate follows the world's later handler" run a_duplicate_follows_the_worlds_later_handler
fi
if [[ $(macro OMPI_MAJOR_VERSION) == 4 ]]; then
    check "same: a window that the raised level rules out names the cure" with TRANSPORT=tcp with OMPI_MCA_osc=pt2pt \
        fails_with ROVING_THREAD_LEVEL=serialized run a_window_at_the_lowest_level
    check "same: that cure works" with TRANSPORT=tcp with OMPI_MCA_osc=pt2pt with ROVING_THREAD_LEVEL=serialized \
        run a_window_at_the_lowest_level
    check "same: the calls of Open MPI's ROMIO are left alone" with OMPI_MCA_io=romio321 \
        run_on_every_rank mpi_makes_its_own_collectives_as_they_are
fi
check "same: MPI's own calls are left alone" run_on_every_rank mpi_makes_its_own_collectives_as_they_are

for way in before after shared static; do
    check "profiler: $way" profiles $way "${every_rank[@]}"
done
check "profiler: under exec" profiles before "${interposed[@]}"
check "profiler: the interposer never calls itself" never_calls_itself
