// Many ULTs from roving.hpp in blocking calls, on as many workers as ROVING_WORKERS says, with MPI outside the runtime.

#include <mpi.h>
#include <roving.hpp>

#include <cstdio>
#include <vector>

static int exchange(int rank, int tag)
{
    int got = -1;
    MPI_Sendrecv(&tag, 1, MPI_INT, 1 - rank, tag, &got, 1, MPI_INT, 1 - rank, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    return got;
}

int main()
{
    constexpr int count = 1000;
    int rank, level, total = 0;
    MPI_Init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &level);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    {
        roving::runtime runtime;
        std::vector<roving::future<int>> answers;
        for (int i = 0; i < count; i++)
            answers.push_back(roving::async(exchange, rank, rank == 0 ? i : count - 1 - i));
        for (auto &answer : answers)
            total += answer.get();
    }
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Finalize();
    std::printf("rank %d summed %d\n", rank, total);
    return total != count * (count - 1) / 2;
}
