/* The bodies of the variadic functions. See variadic.rs. */

#include <stdarg.h>

#include "../../include/abt.h"

static int set_next(ABT_sched_config config, ABT_sched_config_var variable, va_list *arguments)
{
    switch (variable.type) {
    case ABT_SCHED_CONFIG_INT:
        return ABT_sched_config_set(config, variable.idx, variable.type, &(int){va_arg(*arguments, int)});
    case ABT_SCHED_CONFIG_DOUBLE:
        return ABT_sched_config_set(config, variable.idx, variable.type, &(double){va_arg(*arguments, double)});
    case ABT_SCHED_CONFIG_PTR:
        return ABT_sched_config_set(config, variable.idx, variable.type, &(void *){va_arg(*arguments, void *)});
    }
    return ABT_ERR_INV_ARG;
}

int roving_sched_config_create(ABT_sched_config *config, ...)
{
    if (config == NULL)
        return ABT_ERR_INV_ARG;

    /* Both kinds of configuration are the same table, and abt.h has another way to make only this kind. */
    ABT_pool_config table;
    int status = ABT_pool_config_create(&table);
    *config = status == ABT_SUCCESS ? (ABT_sched_config)table : ABT_SCHED_CONFIG_NULL;
    if (status != ABT_SUCCESS)
        return status;

    va_list arguments;
    va_start(arguments, config);
    while (status == ABT_SUCCESS) {
        ABT_sched_config_var variable = va_arg(arguments, ABT_sched_config_var);
        if (variable.idx == ABT_sched_config_var_end.idx)
            break;
        status = set_next(*config, variable, &arguments);
    }
    va_end(arguments);

    if (status != ABT_SUCCESS)
        ABT_sched_config_free(config);
    return status;
}

int roving_sched_config_read(ABT_sched_config config, int count, ...)
{
    if (ABT_sched_config_get(config, 0, NULL, NULL) == ABT_ERR_INV_SCHED_CONFIG)
        return ABT_ERR_INV_SCHED_CONFIG;
    if (count < 0)
        return ABT_ERR_INV_ARG;

    va_list arguments;
    va_start(arguments, count);
    /* A key with no value leaves its variable as it was, and is no error here. */
    for (int key = 0; key < count; key++)
        ABT_sched_config_get(config, key, NULL, va_arg(arguments, void *));
    va_end(arguments);
    return ABT_SUCCESS;
}
