/* The flight recorder's view of communicators. */
#ifndef COMM_RECORDER_H
#define COMM_RECORDER_H

#include <plait/comm.h>

/* All three run with the control lock. */
void recorder_comm_seated(plait_comm *comm); /* it has its id and members */
void recorder_comm_failed(plait_comm *comm); /* its error has just stuck */
void recorder_comm_freed(plait_comm *comm);  /* whether or not it was seated */

#endif
