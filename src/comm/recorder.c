#include "comm/recorder.h"

void recorder_comm_seated(plait_comm *comm)
{
    (void)comm;
}

void recorder_comm_failed(plait_comm *comm)
{
    (void)comm;
}

void recorder_comm_freed(plait_comm *comm)
{
    (void)comm;
}
