/* What the program that started this process says about its job. */
#ifndef COMM_LAUNCHER_H
#define COMM_LAUNCHER_H

#include "comm/unique_id.h"

/* With no launcher the job is this process alone. Needs comm_prepare_process. */
plait_status launcher_read(meeting_id *id, int *rank, int *size);

#endif
