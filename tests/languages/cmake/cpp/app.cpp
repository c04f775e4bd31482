#include <roving.hpp>

int main()
{
    roving::runtime runtime;
    return roving::async([] { return 42; }).get() != 42;
}
