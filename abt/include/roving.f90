! roving.f90: ULTs for Fortran 2008 and later. Compile this file with the program, and link with libabt.so.1.
!
! Compile everything that a ULT calls with -frecursive, or your compiler's flag that keeps local arrays on the stack.
!
! A `stat` argument receives 0, or else the errno value that roving.h gives for the call. Without that argument, a
! failure stops the program with a message.
module roving
    use, intrinsic :: iso_c_binding, only: c_associated, c_double, c_f_pointer, c_float, c_funloc, c_funptr, c_int, &
                                           c_loc, c_null_ptr, c_ptr
    use, intrinsic :: iso_fortran_env, only: error_unit
    implicit none
    private

    public :: roving_ult, roving_task, roving_mutex
    public :: roving_start, roving_stop, roving_spawn, roving_join, roving_yield, roving_sleep
    public :: roving_lock, roving_try_lock, roving_unlock

    ! A ULT that has been spawned. Join it once.
    type :: roving_ult
        private
        type(c_ptr) :: handle = c_null_ptr
    end type

    ! Work that has data of its own. Extend this type, and bind `run`.
    type, abstract :: roving_task
    contains
        procedure(task_body), deferred :: run
    end type

    ! A lock that may be held across any wait. It starts unlocked, needs no freeing, and must not be copied while in use.
    type :: roving_mutex
        private
        integer(c_int) :: memory(16) = 0
    end type

    abstract interface
        subroutine task_body(self)
            import :: roving_task
            class(roving_task), intent(inout) :: self
        end subroutine

        subroutine indexed_body(index)
            integer, intent(in) :: index
        end subroutine
    end interface

    ! What a new ULT is to run: `task` if that is associated, and else `body(index)`. The ULT deallocates it.
    type :: job
        class(roving_task), pointer :: task => null()
        procedure(indexed_body), pointer, nopass :: body => null()
        integer :: index = 0
    end type

    interface roving_spawn
        module procedure spawn_indexed, spawn_task
    end interface

    ! Waits for at least so many seconds, while other ULTs run.
    interface roving_sleep
        module procedure sleep_single, sleep_double
    end interface

    interface
        ! Lets the worker's other ULTs run.
        subroutine roving_yield() bind(c, name="roving_yield")
        end subroutine

        integer(c_int) function c_start(workers) bind(c, name="roving_start")
            import :: c_int
            integer(c_int), value :: workers
        end function

        integer(c_int) function c_stop() bind(c, name="roving_stop")
            import :: c_int
        end function

        integer(c_int) function c_spawn(body, argument, handle) bind(c, name="roving_spawn")
            import :: c_funptr, c_int, c_ptr
            type(c_funptr), value :: body
            type(c_ptr), value :: argument
            type(c_ptr), intent(out) :: handle
        end function

        integer(c_int) function c_join(handle) bind(c, name="roving_join")
            import :: c_int, c_ptr
            type(c_ptr), value :: handle
        end function

        integer(c_int) function c_sleep(seconds) bind(c, name="roving_sleep")
            import :: c_double, c_int
            real(c_double), value :: seconds
        end function

        integer(c_int) function c_lock(memory) bind(c, name="ABT_mutex_lock")
            import :: c_int
            integer(c_int), intent(inout) :: memory(16)
        end function

        integer(c_int) function c_try_lock(memory) bind(c, name="ABT_mutex_trylock")
            import :: c_int
            integer(c_int), intent(inout) :: memory(16)
        end function

        integer(c_int) function c_unlock(memory) bind(c, name="ABT_mutex_unlock")
            import :: c_int
            integer(c_int), intent(inout) :: memory(16)
        end function
    end interface

contains

    ! Starts so many workers, or else as many as ROVING_WORKERS says. The caller's OS thread is the first of them.
    recursive subroutine roving_start(workers, stat)
        integer, intent(in), optional :: workers
        integer, intent(out), optional :: stat
        integer(c_int) :: count

        count = 0
        if (present(workers)) count = int(workers, c_int)
        call conclude(c_start(count), "roving_start failed", stat)
    end subroutine

    ! Undoes one roving_start. The last stop of the caller that started the runtime waits for every ULT, and ends it.
    recursive subroutine roving_stop(stat)
        integer, intent(out), optional :: stat

        call conclude(c_stop(), "roving_stop failed", stat)
    end subroutine

    ! Runs `call body(index)` as a new ULT, with a copy of `index`.
    recursive subroutine spawn_indexed(ult, body, index, stat)
        type(roving_ult), intent(out) :: ult
        procedure(indexed_body) :: body
        integer, intent(in) :: index
        integer, intent(out), optional :: stat
        type(job), pointer :: work

        allocate (work)
        work%body => body
        work%index = index
        call launch(ult, work, stat)
    end subroutine

    ! Runs `call task%run()` as a new ULT. The task is not copied, so it must be a target that lasts until the join.
    recursive subroutine spawn_task(ult, task, stat)
        type(roving_ult), intent(out) :: ult
        ! Not an intent(in) pointer, which would insist on a target: gfortran then assumes that the task never changes.
        class(roving_task), intent(inout), target :: task
        integer, intent(out), optional :: stat
        type(job), pointer :: work

        allocate (work)
        work%task => task
        call launch(ult, work, stat)
    end subroutine

    recursive subroutine launch(ult, work, stat)
        type(roving_ult), intent(inout) :: ult
        type(job), pointer, intent(inout) :: work
        integer, intent(out), optional :: stat
        integer(c_int) :: code

        code = c_spawn(c_funloc(run_job), c_loc(work), ult%handle)
        if (code /= 0) deallocate (work)
        call conclude(code, "roving_spawn failed", stat)
    end subroutine

    recursive subroutine run_job(address) bind(c, name="")
        type(c_ptr), value :: address
        type(job), pointer :: work

        call c_f_pointer(address, work)
        if (associated(work%task)) then
            call work%task%run()
        else
            call work%body(work%index)
        end if
        deallocate (work)
    end subroutine

    ! Waits for the ULT to end.
    recursive subroutine roving_join(ult, stat)
        type(roving_ult), intent(inout) :: ult
        integer, intent(out), optional :: stat
        integer(c_int) :: code

        code = c_join(ult%handle)
        if (c_associated(ult%handle)) then
            call conclude(code, "roving_join: a ULT cannot join itself", stat)
        else
            call conclude(code, "roving_join: the ULT was never spawned, or has been joined already", stat)
        end if
        if (code == 0) ult%handle = c_null_ptr
    end subroutine

    recursive subroutine sleep_single(seconds)
        real(c_float), intent(in) :: seconds

        call sleep_double(real(seconds, c_double))
    end subroutine

    recursive subroutine sleep_double(seconds)
        real(c_double), intent(in) :: seconds

        call conclude(c_sleep(seconds), "roving_sleep: the time is negative, too long or not a number")
    end subroutine

    recursive subroutine roving_lock(mutex)
        type(roving_mutex), intent(inout), target :: mutex

        call conclude(c_lock(mutex%memory), "roving_lock failed")
    end subroutine

    ! Locks the mutex if nobody holds it, and returns whether it did.
    recursive logical function roving_try_lock(mutex) result(has_locked)
        type(roving_mutex), intent(inout), target :: mutex

        has_locked = c_try_lock(mutex%memory) == 0
    end function

    recursive subroutine roving_unlock(mutex)
        type(roving_mutex), intent(inout), target :: mutex

        call conclude(c_unlock(mutex%memory), "roving_unlock: the mutex is not locked")
    end subroutine

    ! Gives `code` to the caller's `stat`, or stops with `failure` if there is none to take an error.
    recursive subroutine conclude(code, failure, stat)
        integer(c_int), intent(in) :: code
        character(*), intent(in) :: failure
        integer, intent(out), optional :: stat

        if (present(stat)) then
            stat = int(code)
        else if (code /= 0) then
            write (error_unit, "(2a)") "roving: ", failure
            flush (error_unit)
            error stop 1
        end if
    end subroutine

end module
