/* Thread levels, and which thread a call runs on. */
#include "cases.h"

#include "level.h"

#include <pthread.h>

BARE_CASE(plain_init)
{
    MPI_Init(NULL, NULL);
    print_levels();
}

BARE_CASE(init_funneled)
{
    int provided, queried;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &provided);
    MPI_Query_thread(&queried);
    CHECK(provided == queried);
    print_levels();
}

static void ask_if_main(void *answer)
{
    MPI_Is_thread_main(answer);
}

static void *ask_from_pthread(void *answer)
{
    ask_if_main(answer);
    return NULL;
}

static void on_another_stream(void (*body)(void *), void *argument)
{
    ABT_xstream stream;
    ABT_thread ult;
    ABT_xstream_create(ABT_SCHED_NULL, &stream);
    ABT_thread_create_on_xstream(stream, body, argument, ABT_THREAD_ATTR_NULL, &ult);
    ABT_thread_free(&ult);
    ABT_xstream_free(&stream);
}

CASE(the_main_thread)
{
    int primary = -1, beside = -1, elsewhere = -1, foreign = -1;
    ABT_thread ult = spawn(ask_if_main, &beside);
    pthread_t pthread;
    ask_if_main(&primary);
    on_another_stream(ask_if_main, &elsewhere);
    pthread_create(&pthread, NULL, ask_from_pthread, &foreign);
    pthread_join(pthread, NULL);
    ABT_thread_free(&ult);
    CHECK(primary == 1 && beside == 1 && elsewhere == 0 && foreign == 0);
}

static void exchange_often(void *tag)
{
    for (int round = 0; round < 50; round++) {
        int value = round + me;
        MPI_Sendrecv_replace(&value, 1, MPI_INT, peer, !tag, peer, !tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        CHECK(value == round + peer);
    }
}

CASE(two_streams)
{
    ABT_thread ult = spawn(exchange_often, &ult);
    on_another_stream(exchange_often, NULL);
    ABT_thread_free(&ult);
}

static pthread_t copied_on;

static int note_thread(MPI_Comm comm, int key, void *state, void *in, void *out, int *is_copied)
{
    (void)key, (void)state, (void)in, (void)out;
    copied_on = pthread_self();
    *is_copied = 0;
    return MPI_Barrier(comm);
}

static void duplicate(void *is_in_place)
{
    MPI_Comm copy;
    MPI_Comm_dup(MPI_COMM_SELF, &copy);
    *(bool *)is_in_place = pthread_equal(copied_on, pthread_self());
    MPI_Comm_free(&copy);
}

static void await(void *eventual)
{
    ABT_eventual_wait(eventual, NULL);
}

/* An attribute's callback shows which thread the call is on. It makes a blocking call of its own. */
CASE(only_a_ult_with_company_is_offloaded)
{
    bool primary, joined, beside_waiter;
    ABT_eventual eventual;
    ABT_thread ult;
    int key;
    MPI_Comm_create_keyval(note_thread, MPI_COMM_NULL_DELETE_FN, &key, NULL);
    MPI_Comm_set_attr(MPI_COMM_SELF, key, NULL);
    duplicate(&primary);
    ult = spawn(duplicate, &joined);
    ABT_thread_free(&ult);

    ABT_eventual_create(0, &eventual);
    ult = spawn(await, eventual);
    duplicate(&beside_waiter);
    ABT_eventual_set(eventual, NULL, 0);
    ABT_thread_free(&ult);
    ABT_eventual_free(&eventual);
    MPI_Comm_delete_attr(MPI_COMM_SELF, key);
    MPI_Comm_free_keyval(&key);
    CHECK(primary);
    CHECK(joined);
    CHECK(!beside_waiter);
}
