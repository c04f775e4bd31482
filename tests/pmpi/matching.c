/* Random traffic against a plain model of MPI's matching. TEST_SEED chooses the traffic.

   Rank 0 receives, and orders sends from itself and from rank 1 without waiting for them. Among the messages of one
   sender, MPI's rules fix which receive gets which, whatever the timing. Where two senders could race for a receive,
   rank 0 waits for that receive first, and the model accepts either sender. */
#include "cases.h"

#include <stdint.h>

enum { COMMS = 3, TAGS = 24, LARGE = 20000, ROUNDS = 24, STEPS = 200, MOST = 1024, NONE = -1 };

#define HOLDS(condition) ((condition) ? (void)0 : fail(#condition, __LINE__))

struct envelope {
    int comm, source, tag;
};

struct message {
    struct envelope envelope;
    int length;
    bool is_synchronous, is_matched;
};

/* The probes come last. */
enum kind { RECV, SENDRECV, IRECV, PERSISTENT, PROBE, IPROBE, MPROBE, IMPROBE };

struct receive {
    struct envelope envelope;
    enum kind kind;
    /* The one that the model gives it, or NONE. */
    int message;
    bool has_run, is_over;
    ABT_thread ult;
    MPI_Request request;
    MPI_Status status;
    int *data;
};

struct order {
    enum { SEND, MUST_BE_PENDING, MUST_END, END_ROUND } verb;
    int number;
    struct message message;
};

static MPI_Comm comms[COMMS];
static struct message messages[MOST];
static struct receive receives[MOST];
static int message_count, receive_count, round_number, wildcard_percent;
static uint64_t seed, state;

static void fail(const char *text, int line)
{
    fprintf(stderr, "in round %d of TEST_SEED=%ju\n", round_number, (uintmax_t)seed);
    check(false, text, __FILE__, line);
}

static int below(int limit)
{
    state = state * 6364136223846793005u + 1442695040888963407u;
    return (state >> 32) % limit;
}

/* The senders. Every word of a message is its number. */

static void obey(struct order order)
{
    static MPI_Request requests[MOST];
    static int *data[MOST];
    int number = order.number, is_done;
    struct message message = order.message;
    switch (order.verb) {
    case SEND:
        data[number] = malloc(message.length * sizeof(int));
        for (int index = 0; index < message.length; index++)
            data[number][index] = number;
        (message.is_synchronous ? MPI_Issend : MPI_Isend)(
            data[number], message.length, MPI_INT, 0, message.envelope.tag, comms[message.envelope.comm],
            &requests[number]);
        break;
    case MUST_BE_PENDING:
        MPI_Test(&requests[number], &is_done, MPI_STATUS_IGNORE);
        HOLDS(!is_done);
        break;
    case MUST_END:
        MPI_Wait(&requests[number], MPI_STATUS_IGNORE);
        break;
    case END_ROUND:
        for (number = 0; number < MOST; number++) {
            if (data[number])
                MPI_Wait(&requests[number], MPI_STATUS_IGNORE);
            free(data[number]);
            data[number] = NULL;
        }
    }
}

static void serve_a_round(void)
{
    struct order order;
    do {
        MPI_Recv(&order, sizeof order, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE);
        obey(order);
        if (order.verb != SEND)
            MPI_Send(NULL, 0, MPI_BYTE, 0, 0, WORLD);
    } while (order.verb != END_ROUND);
}

static void command(int source, struct order order)
{
    if (source == 0) {
        obey(order);
        return;
    }
    MPI_Send(&order, sizeof order, MPI_BYTE, source, 0, WORLD);
    if (order.verb != SEND)
        MPI_Recv(NULL, 0, MPI_BYTE, source, 0, WORLD, MPI_STATUS_IGNORE);
}

/* The model. */

static bool overlap(struct envelope one, struct envelope other)
{
    return one.comm == other.comm &&
           (one.source == other.source || one.source == MPI_ANY_SOURCE || other.source == MPI_ANY_SOURCE) &&
           (one.tag == other.tag || one.tag == MPI_ANY_TAG || other.tag == MPI_ANY_TAG);
}

static bool is_waiting(const struct receive *receive)
{
    return !receive->is_over && receive->message == NONE;
}

static int first_unmatched(struct envelope wanted, int source)
{
    for (int number = 0; number < message_count; number++) {
        struct message *message = &messages[number];
        if (!message->is_matched && message->envelope.source == source && overlap(wanted, message->envelope))
            return number;
    }
    return NONE;
}

/* The earliest of the waiting probes, or of the waiting receives, that overlaps the envelope. */
static struct receive *first_waiting(struct envelope envelope, bool is_probe)
{
    for (struct receive *each = receives; each < receives + receive_count; each++)
        if (is_waiting(each) && (each->kind >= PROBE) == is_probe && overlap(each->envelope, envelope))
            return each;
    return NULL;
}

static bool takes_its_message(const struct receive *receive)
{
    return receive->kind != PROBE && receive->kind != IPROBE;
}

static void assign(struct receive *receive, int number)
{
    receive->message = number;
    messages[number].is_matched = takes_its_message(receive);
}

/* The receiver. */

static void block(void *argument)
{
    struct receive *receive = argument;
    int source = receive->envelope.source, tag = receive->envelope.tag, is_found = 0;
    MPI_Comm comm = comms[receive->envelope.comm];
    MPI_Status *status = &receive->status;
    MPI_Message matched;
    receive->has_run = true;
    if (receive->kind == RECV)
        MPI_Recv(receive->data, LARGE, MPI_INT, source, tag, comm, status);
    if (receive->kind == SENDRECV)
        MPI_Sendrecv(NULL, 0, MPI_INT, MPI_PROC_NULL, 0, receive->data, LARGE, MPI_INT, source, tag, comm, status);
    if (receive->kind == PROBE)
        MPI_Probe(source, tag, comm, status);
    if (receive->kind == MPROBE)
        MPI_Mprobe(source, tag, comm, &matched, status);
    while (receive->kind == IPROBE && !is_found)
        MPI_Iprobe(source, tag, comm, &is_found, status);
    while (receive->kind == IMPROBE && !is_found)
        MPI_Improbe(source, tag, comm, &is_found, &matched, status);
    if (receive->kind >= MPROBE)
        MPI_Mrecv(receive->data, LARGE, MPI_INT, &matched, status);
}

static bool has_request(const struct receive *receive)
{
    return receive->kind == IRECV || receive->kind == PERSISTENT;
}

static void await(struct receive *receive)
{
    if (has_request(receive))
        MPI_Wait(&receive->request, &receive->status);
    else
        ABT_thread_free(&receive->ult);
    if (receive->kind == PERSISTENT)
        MPI_Request_free(&receive->request);
    receive->is_over = true;
}

static void verify(const struct receive *receive)
{
    int length;
    HOLDS(receive->message != NONE);
    const struct message *message = &messages[receive->message];
    MPI_Get_count(&receive->status, MPI_INT, &length);
    HOLDS(receive->status.MPI_SOURCE == message->envelope.source && receive->status.MPI_TAG == message->envelope.tag);
    HOLDS(length == message->length);
    for (int index = 0; index < length && takes_its_message(receive); index++)
        HOLDS(receive->data[index] == receive->message);
}

static void settle(struct receive *receive)
{
    if (!receive->is_over && receive->message != NONE) {
        await(receive);
        verify(receive);
    }
}

static void start_receive(struct envelope wanted, enum kind kind)
{
    int firsts[] = {first_unmatched(wanted, 0), first_unmatched(wanted, 1)}, is_found;
    MPI_Comm comm = comms[wanted.comm];
    bool has_message = firsts[0] != NONE || firsts[1] != NONE;
    if (!has_message && (kind == IPROBE || kind == IMPROBE)) {
        MPI_Message matched;
        if (kind == IPROBE)
            MPI_Iprobe(wanted.source, wanted.tag, comm, &is_found, MPI_STATUS_IGNORE);
        else
            MPI_Improbe(wanted.source, wanted.tag, comm, &is_found, &matched, MPI_STATUS_IGNORE);
        HOLDS(!is_found);
        return;
    }
    /* MPI gives blocked probes no order among themselves. */
    if (kind >= PROBE && first_waiting(wanted, true))
        return;

    HOLDS(receive_count < MOST);
    struct receive *receive = &receives[receive_count++];
    *receive = (struct receive){.envelope = wanted, .kind = kind, .message = NONE, .data = malloc(LARGE * sizeof(int))};
    if (kind == IRECV) {
        MPI_Irecv(receive->data, LARGE, MPI_INT, wanted.source, wanted.tag, comm, &receive->request);
    } else if (kind == PERSISTENT) {
        MPI_Recv_init(receive->data, LARGE, MPI_INT, wanted.source, wanted.tag, comm, &receive->request);
        below(2) ? MPI_Start(&receive->request) : MPI_Startall(1, &receive->request);
    } else {
        receive->ult = spawn(block, receive);
        while (!receive->has_run)
            ABT_thread_yield();
    }

    if (has_message && (kind >= PROBE || (firsts[0] != NONE && firsts[1] != NONE))) {
        await(receive);
        int first = firsts[receive->status.MPI_SOURCE == 1];
        HOLDS(first != NONE);
        assign(receive, first);
        verify(receive);
    } else if (has_message) {
        assign(receive, firsts[firsts[0] == NONE]);
    }
}

/* A blocked probe has no claim against a receive, even a later one. It is waited for before another can start. */
static void offer(int number)
{
    struct receive *receive = first_waiting(messages[number].envelope, false);
    struct receive *probe = first_waiting(messages[number].envelope, true);
    if (receive) {
        assign(receive, number);
    } else if (probe) {
        assign(probe, number);
        settle(probe);
    }
}

static void start_send(struct envelope envelope)
{
    if (envelope.source == MPI_ANY_SOURCE)
        envelope.source = below(2);
    if (envelope.tag == MPI_ANY_TAG)
        envelope.tag = below(TAGS);
    for (struct receive *each = receives; each < receives + receive_count; each++)
        if (each->message != NONE && messages[each->message].envelope.source != envelope.source &&
            overlap(each->envelope, envelope))
            settle(each);
    HOLDS(message_count < MOST);
    int number = message_count++;
    /* A probe tells messages apart by their lengths. */
    messages[number] = (struct message){.envelope = envelope, .length = below(8) ? 1 + number % 50 : LARGE - number};
    messages[number].is_synchronous = below(3) == 0;
    command(envelope.source, (struct order){SEND, number, messages[number]});
    offer(number);
}

/* A cancellation may race with the receive's message only if no later receive could inherit that message. */
static void cancel(struct receive *receive)
{
    int number = receive->message, is_cancelled, is_done = 0;
    bool has_heir = false;
    for (struct receive *later = receive + 1; number != NONE && later < receives + receive_count; later++)
        has_heir |= overlap(later->envelope, messages[number].envelope);
    /* MPICH 5 takes a persistent request for inactive once MPI_Request_get_status has found it done. */
    if (FROM_MPICH_5 && has_heir && receive->kind == PERSISTENT) {
        settle(receive);
        return;
    }
    while (has_heir && !is_done)
        MPI_Request_get_status(receive->request, &is_done, MPI_STATUS_IGNORE);
    MPI_Cancel(&receive->request);
    await(receive);
    MPI_Test_cancelled(&receive->status, &is_cancelled);
    if (!is_cancelled) {
        verify(receive);
    } else if (number != NONE) {
        HOLDS(!has_heir);
        messages[number].is_matched = false;
        offer(number);
    }
}

static struct envelope blur(struct envelope envelope)
{
    if (below(100) < wildcard_percent)
        envelope.source = MPI_ANY_SOURCE;
    if (below(100) < wildcard_percent)
        envelope.tag = MPI_ANY_TAG;
    return envelope;
}

/* Most are on the first communicator, to crowd it. */
static struct envelope any_envelope(void)
{
    struct envelope envelope = {.comm = below(2) ? 0 : below(COMMS)};
    envelope.source = below(2);
    envelope.tag = below(TAGS);
    return envelope;
}

static void take_a_step(void)
{
    struct receive *receive = receive_count ? &receives[below(receive_count)] : NULL;
    int number = message_count ? below(message_count) : NONE, choice = below(20);
    if (choice < 6) {
        struct envelope wanted = blur(choice < 2 && number != NONE ? messages[number].envelope : any_envelope());
        start_receive(wanted, below(2) ? RECV : below(IMPROBE + 1));
    } else if (choice < 8 && number != NONE) {
        /* The latest message may still be on its way to a blocked receive. */
        struct envelope wanted = blur(messages[message_count - 1].envelope);
        start_receive(wanted, IRECV + below(IMPROBE + 1 - IRECV));
    } else if (choice < 15) {
        start_send(choice < 13 && receive ? receive->envelope : any_envelope());
    } else if (choice < 17) {
        while (receive && receive < receives + receive_count && (receive->is_over || !has_request(receive)))
            receive++;
        if (receive && receive < receives + receive_count)
            cancel(receive);
    } else if (choice < 18 && number != NONE && messages[number].is_synchronous) {
        struct order order = {.verb = messages[number].is_matched ? MUST_END : MUST_BE_PENDING, .number = number};
        command(messages[number].envelope.source, order);
    } else if (choice < 19 && receive) {
        settle(receive);
    } else {
        ABT_thread_yield();
    }
}

static void play_a_round(void)
{
    message_count = receive_count = 0;
    wildcard_percent = (int[]){0, 5, 30}[below(3)];
    for (int crowd = 40 * below(4); crowd > 0; crowd--)
        start_receive(blur(any_envelope()), RECV);
    for (int step = 0; step < STEPS; step++)
        take_a_step();

    for (int index = 0; index < receive_count; index++)
        while (is_waiting(&receives[index]))
            start_send(receives[index].envelope);
    for (int number = 0; number < message_count; number++)
        if (!messages[number].is_matched)
            start_receive(messages[number].envelope, RECV);
    for (int index = 0; index < receive_count; index++) {
        settle(&receives[index]);
        free(receives[index].data);
    }
    for (int source = 0; source < 2; source++)
        command(source, (struct order){.verb = END_ROUND});
    for (int comm = 0; comm < COMMS; comm++)
        start_receive((struct envelope){comm, MPI_ANY_SOURCE, MPI_ANY_TAG}, IPROBE);
}

CASE(random_traffic_is_matched_by_the_rules)
{
    state = seed = getenv("TEST_SEED") ? strtoull(getenv("TEST_SEED"), NULL, 10) : 1;
    printf("TEST_SEED=%ju\n", (uintmax_t)seed);
    for (int comm = 0; comm < COMMS; comm++)
        MPI_Comm_dup(WORLD, &comms[comm]);
    for (round_number = 0; round_number < ROUNDS; round_number++)
        me == 0 ? play_a_round() : serve_a_round();
    for (int comm = 0; comm < COMMS; comm++)
        MPI_Comm_free(&comms[comm]);
}
