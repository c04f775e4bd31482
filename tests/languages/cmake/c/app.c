#include <roving.h>

static void answer(void *result)
{
    *(int *)result = 42;
}

int main(void)
{
    int result = 0;
    roving_ult *ult;
    return roving_start(0) || roving_spawn(answer, &result, &ult) || roving_join(ult) || roving_stop() || result != 42;
}
