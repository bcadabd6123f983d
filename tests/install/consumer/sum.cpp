// The same as sum.c, as a C++ program would write it.
#include <iostream>
#include <memory>

#include <plait/plait.h>

int main()
{
    const plait_comm_options options = PLAIT_COMM_OPTIONS_INIT;
    plait_comm *joined = nullptr;
    plait_status status = plait_comm_init_env(&options, &joined);
    const std::unique_ptr<plait_comm, decltype(&plait_comm_destroy)> comm(joined,
                                                                          plait_comm_destroy);
    int32_t sum = plait_comm_rank(comm.get()) + 1;
    if (status == PLAIT_OK)
        status = plait_all_reduce(comm.get(), &sum, &sum, 1, PLAIT_I32, PLAIT_SUM, nullptr);
    if (status != PLAIT_OK) {
        std::cerr << plait_last_error() << '\n';
        return 1;
    }
    std::cout << "sum " << sum << '\n';
    return 0;
}
