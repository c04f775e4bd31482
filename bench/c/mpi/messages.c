/* Sends and receives in the size and the way that the options ask for. */

#include "bench.h"

MPI_Comm *comms;

void open_buffer(struct buffer *buffer)
{
    buffer->message = words == 1 ? &buffer->word : allocate(words, sizeof(uint64_t));
}

void close_buffer(struct buffer *buffer)
{
    if (buffer->message != &buffer->word)
        free(buffer->message);
}

void send_value(uint64_t *message, uint64_t value, int waiter)
{
    MPI_Send(fill(message, value), words, MPI_UINT64_T, peer, waiter, comm_of(waiter));
}

uint64_t receive_value(uint64_t *message, int waiter)
{
    const MPI_Comm comm = comm_of(waiter);
    MPI_Request request;
    MPI_Message matched;
    MPI_Status status;
    switch (options.receive) {
    case RECV:
        MPI_Recv(message, words, MPI_UINT64_T, source(), waiter, comm, MPI_STATUS_IGNORE);
        break;
    case IRECV:
        MPI_Irecv(message, words, MPI_UINT64_T, source(), waiter, comm, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        break;
    case PROBE:
        MPI_Probe(source(), waiter, comm, &status);
        MPI_Recv(message, words, MPI_UINT64_T, status.MPI_SOURCE, status.MPI_TAG, comm, MPI_STATUS_IGNORE);
        break;
    case MPROBE:
        MPI_Mprobe(source(), waiter, comm, &matched, MPI_STATUS_IGNORE);
        MPI_Mrecv(message, words, MPI_UINT64_T, &matched, MPI_STATUS_IGNORE);
        break;
    }
    return value_of(message);
}

struct slots create_slots(int count)
{
    const struct slots slots = {allocate(count, words * sizeof(uint64_t)), allocate(count, sizeof(MPI_Request))};
    for (int index = 0; index < count; index++)
        slots.requests[index] = MPI_REQUEST_NULL;
    return slots;
}

void free_slots(struct slots slots)
{
    free(slots.messages);
    free(slots.requests);
}

void post_receive(struct slots slots, int waiter)
{
    uint64_t *message = message_in(slots, waiter);
    MPI_Irecv(message, words, MPI_UINT64_T, source(), waiter, comm_of(waiter), &slots.requests[waiter]);
}

void post_send(struct slots slots, uint64_t value, int waiter)
{
    const uint64_t *message = fill(message_in(slots, waiter), value);
    MPI_Isend(message, words, MPI_UINT64_T, peer, waiter, comm_of(waiter), &slots.requests[waiter]);
}
