/*
 * A request layer with a progress engine, as an MPI has, used by ULTs and pthreads together.
 *
 * The network is a socket pair, with a service thread at the far end that squares numbers.
 *
 *     cc requests.c $(pkg-config --cflags --libs roving) -pthread -o requests
 */

#include <abt.h>
#include <pthread.h>
#include <roving.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

enum { ULTS = 20, PTHREADS = 2, CLIENTS = ULTS + PTHREADS, REQUESTS = 4 };

struct request {
    long answer;
    roving_wait_sync *sync;
};

struct packet {
    struct request *request;
    long value;
};

static int near_end, far_end;
static roving_progress *engine;

static void require(int holds, const char *what)
{
    if (!holds) {
        fprintf(stderr, "requests: %s failed\n", what);
        exit(1);
    }
}

/* The remote side. It blocks in the kernel, so it gets a service thread and not a ULT. */
static void serve(void *unused)
{
    (void)unused;
    struct packet packet;
    while (read(far_end, &packet, sizeof packet) > 0) {
        packet.value *= packet.value;
        require(write(far_end, &packet, sizeof packet) > 0, "replying");
    }
}

/* The progress engine. Whichever waiter's turn it is completes everybody's requests. It needs no lock. */
static int poll_network(void *unused)
{
    (void)unused;
    int events = 0;
    struct packet packet;
    for (; recv(near_end, &packet, sizeof packet, MSG_DONTWAIT) > 0; events++) {
        packet.request->answer = packet.value;
        roving_wait_sync_complete(packet.request->sync, 0);
    }
    return events;
}

static void start(struct request *request, long value, roving_wait_sync *sync)
{
    request->sync = sync;
    struct packet packet = {request, value};
    if (write(near_end, &packet, sizeof packet) < 0)
        roving_wait_sync_complete(sync, -1);
}

/* Adds up the squares of four numbers from `*number` on. The code is the same for a ULT and a pthread. */
static void client(void *arg)
{
    long *number = arg;
    struct request requests[REQUESTS];
    roving_wait_sync sync;

    roving_wait_sync_init(&sync, REQUESTS);
    for (int i = 0; i < REQUESTS; i++)
        start(&requests[i], *number + i, &sync);
    require(roving_wait_sync_wait(&sync, engine) == 0, "a request");
    roving_wait_sync_destroy(&sync);

    *number = 0;
    for (int i = 0; i < REQUESTS; i++)
        *number += requests[i].answer;
}

static void *pthread_client(void *arg)
{
    client(arg);
    return NULL;
}

int main(void)
{
    int ends[2];
    require(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends) == 0, "socketpair");
    near_end = ends[0];
    far_end = ends[1];
    engine = roving_progress_create(poll_network, NULL);
    roving_service *server;
    require(roving_service_spawn("server", serve, NULL, &server) == 0, "starting the server");

    ABT_pool pool;
    require(ABT_init(0, NULL) == ABT_SUCCESS && ABT_self_get_last_pool(&pool) == ABT_SUCCESS, "starting the runtime");

    long numbers[CLIENTS], total = 0;
    ABT_thread ults[ULTS];
    pthread_t pthreads[PTHREADS];
    for (int i = 0; i < CLIENTS; i++) {
        numbers[i] = 1 + i * REQUESTS;
        int error = i < ULTS ? ABT_thread_create(pool, client, &numbers[i], ABT_THREAD_ATTR_NULL, &ults[i])
                             : pthread_create(&pthreads[i - ULTS], NULL, pthread_client, &numbers[i]);
        require(error == 0, "starting a client");
    }
    /* The ULTs come first, since pthread_join holds up this stream. */
    for (int i = 0; i < CLIENTS; i++) {
        require((i < ULTS ? ABT_thread_free(&ults[i]) : pthread_join(pthreads[i - ULTS], NULL)) == 0, "joining");
        total += numbers[i];
    }

    close(near_end);
    roving_service_join(server);
    roving_progress_free(engine);
    ABT_finalize();

    long last = CLIENTS * REQUESTS;
    printf("The squares of 1 to %ld add up to %ld.\n", last, total);
    return total != last * (last + 1) * (2 * last + 1) / 6;
}
