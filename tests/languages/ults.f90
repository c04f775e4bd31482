! The Fortran module's behaviour, with no MPI. Usage: ults [WORD]. With a word, it commits that fatal mistake instead.
module ult_tests
    use, intrinsic :: ieee_arithmetic
    use, intrinsic :: iso_fortran_env, only: int64, real64
    use roving
    implicit none

    integer, parameter :: eperm = 1, einval = 22
    type(roving_mutex) :: lock
    integer :: total

    type, extends(roving_task) :: fibonacci
        integer :: n = 0, answer = 0
    contains
        procedure :: run => compute
    end type

contains

    subroutine check(holds, text)
        logical, intent(in) :: holds
        character(*), intent(in) :: text

        if (holds) return
        print "(2a)", "not true: ", text
        error stop 1
    end subroutine

    subroutine run_many(count, body)
        integer, intent(in) :: count
        interface
            subroutine body(index)
                integer, intent(in) :: index
            end subroutine
        end interface
        type(roving_ult) :: ults(count)
        integer :: i

        do i = 1, count
            call roving_spawn(ults(i), body, i)
        end do
        do i = 1, count
            call roving_join(ults(i))
        end do
    end subroutine

    subroutine add_under_lock(index)
        integer, intent(in) :: index
        integer :: seen

        call roving_lock(lock)
        seen = total
        call roving_yield()
        total = seen + index
        call roving_unlock(lock)
    end subroutine

    ! The array is too large for gfortran to put on the stack without -frecursive.
    subroutine keep_a_large_array(index)
        integer, intent(in) :: index
        integer, volatile :: values(20000)

        values = index
        call roving_sleep(0.001)
        call check(all(values == index), "each ULT has its own local array")
    end subroutine

    subroutine keep_rounding(index)
        integer, intent(in) :: index
        type(ieee_round_type) :: own, found

        own = merge(ieee_up, ieee_down, mod(index, 2) == 0)
        call ieee_set_rounding_mode(own)
        call roving_sleep(0.001)
        call ieee_get_rounding_mode(found)
        call check(found == own, "each ULT has its own rounding mode")
    end subroutine

    subroutine find_lock_taken(index)
        integer, intent(in) :: index

        call check(.not. roving_try_lock(lock), "a held lock cannot be taken")
        total = index
    end subroutine

    recursive subroutine compute(self)
        class(fibonacci), intent(inout) :: self
        type(fibonacci), target :: parts(2)
        type(roving_ult) :: ults(2)
        integer :: i

        self%answer = self%n
        if (self%n < 2) return
        do i = 1, 2
            parts(i)%n = self%n - i
            call roving_spawn(ults(i), parts(i))
        end do
        do i = 1, 2
            call roving_join(ults(i))
        end do
        self%answer = sum(parts%answer)
    end subroutine

    subroutine a_thousand_ults_hold_a_lock_across_a_yield()
        total = 0
        call run_many(1000, add_under_lock)
        call check(total == 500500, "every ULT has its own index, and adds it alone")
    end subroutine

    subroutine tasks_spawn_tasks_and_return_results()
        type(fibonacci), target :: root
        type(roving_ult) :: ult

        root%n = 12
        call roving_spawn(ult, root)
        call roving_join(ult)
        call check(root%answer == 144, "a task's result is there after the join")
    end subroutine

    subroutine try_lock_takes_only_a_free_lock()
        call check(roving_try_lock(lock), "a free lock can be taken")
        call run_many(1, find_lock_taken)
        call roving_unlock(lock)
    end subroutine

    subroutine a_sleep_lasts_its_time()
        integer(int64) :: before, after, rate

        call system_clock(before, rate)
        call roving_sleep(0.004_real64)
        call system_clock(after)
        call check((after - before) * 250 >= rate, "a sleep lasts its time")
    end subroutine

    subroutine errors_go_to_stat()
        type(roving_ult) :: ult
        integer :: stat

        call roving_spawn(ult, add_under_lock, 1, stat)
        call check(stat == eperm, "a spawn needs a runtime")
        call roving_stop(stat)
        call check(stat == eperm, "a stop needs a start")
        call roving_start(-1, stat)
        call check(stat == einval, "a worker count is not negative")
        call roving_start(stat=stat)
        call check(stat == 0, "a start needs no count")
        call roving_spawn(ult, add_under_lock, 1)
        call roving_join(ult)
        call roving_join(ult, stat)
        call check(stat == einval, "a ULT is joined once")
        call roving_stop()
    end subroutine

end module

program ults
    use ult_tests
    implicit none
    type(roving_ult) :: never_spawned
    character(16) :: mistake
    integer :: workers

    call get_command_argument(1, mistake)
    if (mistake == "unstarted") call run_many(1, add_under_lock)
    if (mistake == "unspawned") call roving_join(never_spawned)
    if (mistake == "unlocked") call roving_unlock(lock)
    if (mistake == "backwards") call roving_sleep(-1.0)

    call errors_go_to_stat()
    do workers = 1, 3, 2
        call roving_start(workers)
        call a_thousand_ults_hold_a_lock_across_a_yield()
        call tasks_spawn_tasks_and_return_results()
        call try_lock_takes_only_a_free_lock()
        call a_sleep_lasts_its_time()
        call run_many(20, keep_a_large_array)
        call run_many(20, keep_rounding)
        call roving_stop()
    end do
    print "(a)", "all passed"
end program
