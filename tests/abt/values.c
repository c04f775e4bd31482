/* The objects that need no runtime: error names, configurations and timers. */

#include "harness.h"

#include <unistd.h>

TEST(every_error_code_has_its_name)
{
    char name[64];
    size_t length;
    for (int code = 0; code <= 57; code++) {
        OK(ABT_error_get_str(code, name, &length));
        EQUAL(strlen(name), length);
    }
    OK(ABT_error_get_str(ABT_ERR_INV_POOL_CONFIG, name, NULL));
    CHECK(strcmp(name, "ABT_ERR_INV_POOL_CONFIG") == 0);
    OK(ABT_error_get_str(ABT_SUCCESS, NULL, &length));
    EQUAL(length, strlen("ABT_SUCCESS"));
    EQUAL(ABT_error_get_str(58, name, &length), ABT_ERR_OTHER);
    EQUAL(ABT_error_get_str(-1, name, &length), ABT_ERR_OTHER);
}

TEST(variadic_calls_carry_each_type_of_value)
{
    ABT_sched_config_var first = {0, ABT_SCHED_CONFIG_INT}, second = {1, ABT_SCHED_CONFIG_DOUBLE},
                         fourth = {3, ABT_SCHED_CONFIG_PTR};
    ABT_sched_config config;
    OK(ABT_sched_config_create(&config, second, 2.5, ABT_sched_basic_freq, 9, first, -7, fourth, &config,
                               ABT_sched_config_var_end));

    int integer = 0, absent = 11;
    double real = 0;
    void *pointer = NULL;
    OK(ABT_sched_config_read(config, 4, &integer, &real, &absent, &pointer));
    CHECK(integer == -7 && real == 2.5 && absent == 11 && pointer == &config);
    OK(ABT_sched_config_read(config, 2, NULL, NULL));
    OK(ABT_sched_config_get(config, ABT_sched_basic_freq.idx, NULL, &integer));
    EQUAL(integer, 9);

    EQUAL(ABT_sched_config_read(config, -1), ABT_ERR_INV_ARG);
    OK(ABT_sched_config_free(&config));
    EQUAL(config, ABT_SCHED_CONFIG_NULL);
    EQUAL(ABT_sched_config_read(config, 0), ABT_ERR_INV_SCHED_CONFIG);
    EQUAL(ABT_sched_config_create(&config, (ABT_sched_config_var){0, 3}, 1, ABT_sched_config_var_end), ABT_ERR_INV_ARG);
}

TEST(a_configuration_entry_can_be_replaced_and_removed)
{
    ABT_pool_config config;
    ABT_pool_config_type type;
    double real;
    OK(ABT_pool_config_create(&config));
    OK(ABT_pool_config_set(config, 5, ABT_POOL_CONFIG_INT, &(int){1}));
    OK(ABT_pool_config_set(config, 5, ABT_POOL_CONFIG_DOUBLE, &(double){0.25}));
    EQUAL(ABT_pool_config_set(config, 5, 3, &real), ABT_ERR_INV_ARG);
    OK(ABT_pool_config_get(config, 5, &type, &real));
    CHECK(type == ABT_POOL_CONFIG_DOUBLE && real == 0.25);

    OK(ABT_pool_config_set(config, 5, type, NULL));
    EQUAL(ABT_pool_config_get(config, 5, &type, &real), ABT_ERR_INV_ARG);
    OK(ABT_pool_config_free(&config));
    EQUAL(ABT_pool_config_free(&config), ABT_ERR_INV_POOL_CONFIG);
}

TEST(a_timer_measures_from_start_to_stop)
{
    ABT_timer timer, copy;
    double first, again, total = 100, overhead;
    OK(ABT_timer_create(&timer));
    OK(ABT_timer_start(timer));
    usleep(2000);
    OK(ABT_timer_stop_and_read(timer, &first));
    OK(ABT_timer_dup(timer, &copy));
    OK(ABT_timer_stop_and_add(timer, &total));
    OK(ABT_timer_read(copy, &again));
    CHECK(first >= 0.002 && again == first && total >= 100 + first);

    OK(ABT_timer_get_overhead(&overhead));
    CHECK(overhead > 0);
    CHECK(llabs((long long)ABT_get_wtime() - time(NULL)) < 60);
    OK(ABT_timer_free(&copy));
    OK(ABT_timer_free(&timer));
    EQUAL(ABT_timer_stop(timer), ABT_ERR_INV_TIMER);
}
