! Blocking calls through one of MPI's Fortran bindings, which MPIF_H, USE_MPI or USE_MPI_F08 chooses.
! Usage: crossed fortran|fortran-plain|c, for the way in which MPI is initialised.
!
! Each rank has one worker and two ULTs, which use one communicator each. The ranks start them in opposite orders, so a
! call that does not yield deadlocks.
#ifdef USE_MPI_F08
#define HANDLE(kind) type(kind)
#define STATUS(name) type(MPI_Status) :: name
#define TAG_OF(status) status%MPI_TAG
#else
#define HANDLE(kind) integer
#define STATUS(name) integer :: name(MPI_STATUS_SIZE)
#define TAG_OF(status) status(MPI_TAG)
#endif

module crossed_calls
#if defined(USE_MPI_F08)
    use mpi_f08
#elif defined(USE_MPI)
    use mpi
#endif
    use roving
    implicit none
#ifdef MPIF_H
    include "mpif.h"
#endif

    integer :: rank, peer
    HANDLE(MPI_Comm) :: comms(0:1)

contains

    subroutine check(holds, text)
        logical, intent(in) :: holds
        character(*), intent(in) :: text

        if (holds) return
        print "(2a)", "not true: ", text
        error stop 1
    end subroutine

    subroutine cross(body)
        interface
            subroutine body(lane)
                integer, intent(in) :: lane
            end subroutine
        end interface
        type(roving_ult) :: ults(2)

        call roving_spawn(ults(1), body, rank)
        call roving_spawn(ults(2), body, peer)
        call roving_join(ults(1))
        call roving_join(ults(2))
    end subroutine

    ! Both ranks begin with a send that only the other's second ULT receives.
    subroutine sends(lane)
        integer, intent(in) :: lane
        integer :: word(1), error

        word = 10 + rank
        if (lane == rank) then
            call MPI_Ssend(word, 1, MPI_INTEGER, peer, 1, comms(lane), error)
        else
            call MPI_Recv(word, 1, MPI_INTEGER, peer, 1, comms(lane), MPI_STATUS_IGNORE, error)
        end if
        call check(error == MPI_SUCCESS .and. word(1) == 10 + lane, "a synchronous send arrives")
    end subroutine

    ! Both ranks begin with a receive.
    subroutine receives(lane)
        integer, intent(in) :: lane
        integer :: word(1), error
        STATUS(status)

        word = 20 + rank
        if (lane == rank) then
            call MPI_Recv(word, 1, MPI_INTEGER, peer, MPI_ANY_TAG, comms(lane), status, error)
            call check(word(1) == 20 + peer .and. TAG_OF(status) == 2, "a receive gives its data and its status")
        else
            call MPI_Send(word, 1, MPI_INTEGER, peer, 2, comms(lane), error)
        end if
    end subroutine

    subroutine waits(lane)
        integer, intent(in) :: lane
        integer, volatile :: sent(1), got(1)
        integer :: error
        HANDLE(MPI_Request) :: requests(2)
        STATUS(status)

        sent = 30 + rank
        call MPI_Irecv(got, 1, MPI_INTEGER, peer, 3, comms(lane), requests(1), error)
        call MPI_Isend(sent, 1, MPI_INTEGER, peer, 3, comms(lane), requests(2), error)
        call MPI_Wait(requests(1), status, error)
        call check(got(1) == 30 + peer .and. TAG_OF(status) == 3, "a wait gives its data and its status")
        call check(requests(1) == MPI_REQUEST_NULL, "a wait frees its request")
        call MPI_Wait(requests(2), MPI_STATUS_IGNORE, error)
    end subroutine

    subroutine waits_for_all(lane)
        integer, intent(in) :: lane
        integer, volatile :: sent(1), got(1)
        integer :: error
        HANDLE(MPI_Request) :: requests(2)

        sent = 40 + rank
        call MPI_Irecv(got, 1, MPI_INTEGER, peer, 4, comms(lane), requests(1), error)
        call MPI_Isend(sent, 1, MPI_INTEGER, peer, 4, comms(lane), requests(2), error)
        call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE, error)
        call check(got(1) == 40 + peer .and. requests(2) == MPI_REQUEST_NULL, "a wait for all completes both")
    end subroutine

    subroutine reductions(lane)
        integer, intent(in) :: lane
        integer :: sums(2), error

        sums = [rank + 1, lane]
        call MPI_Allreduce(MPI_IN_PLACE, sums, 2, MPI_INTEGER, MPI_SUM, comms(lane), error)
        call check(all(sums == [3, 2 * lane]), "a reduction works in place")
    end subroutine

end module

program crossed
    use crossed_calls
    implicit none
    interface
        subroutine initialise_from_c() bind(c)
        end subroutine
    end interface
    character(16) :: way
    integer :: expected, level, lane, error

    call get_command_argument(1, way)
    call roving_start(1)
    select case (way)
    case ("c")
        expected = MPI_THREAD_SERIALIZED
        call initialise_from_c()
    case ("fortran")
        expected = MPI_THREAD_FUNNELED
        call MPI_Init_thread(expected, level, error)
        call check(level == expected, "MPI_Init_thread gives the level that was asked for")
    case default
        expected = MPI_THREAD_SINGLE
        call MPI_Init(error)
    end select
    call MPI_Query_thread(level, error)
    call check(level == expected, "MPI_Query_thread gives the level that was asked for")

    call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
    peer = 1 - rank
    do lane = 0, 1
        call MPI_Comm_dup(MPI_COMM_WORLD, comms(lane), error)
    end do
    call cross(sends)
    call cross(receives)
    call cross(waits)
    call cross(waits_for_all)
    call cross(reductions)
    call MPI_Finalize(error)
    call roving_stop()
    print "(a, i0, a)", "rank ", rank, " crossed them all"
end program
