/* What the program that started this process says about its job. */
#ifndef COMM_LAUNCHER_H
#define COMM_LAUNCHER_H

#include "comm/unique_id.h"

/* With no launcher the job is this process alone. */
plait_status launcher_read_place(int *rank, int *size);

/* Where the job meets. Needs comm_prepare_process. */
plait_status launcher_read_id(int size, meeting_id *id);

#endif
