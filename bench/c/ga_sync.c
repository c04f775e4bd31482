/* The peer of the sync row: on two ranks, microseconds for a put to one of so many Global Arrays and a GA_Sync. */
#include <ga.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { ROUNDS = 5000 };

int main(int argc, char **argv) {
    int granted, count = argc == 2 ? atoi(argv[1]) : 0;
    if (count < 1) {
        fprintf(stderr, "usage: %s ARRAYS\n", argv[0]);
        return 2;
    }
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &granted);
    GA_Initialize();

    /* Each rank holds one element of each array. */
    int length = 2, stride = 1, own = GA_Nodeid(), peers = 1 - own, arrays[count];
    for (int i = 0; i < count; i++) {
        arrays[i] = NGA_Create(C_DBL, 1, &length, "array", NULL);
        if (arrays[i] == 0 || NGA_Locate(arrays[i], &peers) != peers) {
            GA_Error("an array is not spread over the two ranks", i);
        }
    }
    GA_Sync();

    double value, began = MPI_Wtime();
    for (int round = 0; round < ROUNDS; round++) {
        value = round;
        NGA_Put(arrays[round % count], &peers, &peers, &value, &stride);
        GA_Sync();
    }
    double elapsed = MPI_Wtime() - began;

    NGA_Get(arrays[(ROUNDS - 1) % count], &own, &own, &value, &stride);
    if (value != ROUNDS - 1) {
        GA_Error("the last put did not arrive", own);
    }
    if (own == 0) {
        printf("%f\n", elapsed * 1e6 / ROUNDS);
    }
    GA_Terminate();
    MPI_Finalize();
    return 0;
}
