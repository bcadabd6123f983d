/* The file in which a group leaves its invitation: one line, readable by its owner alone. */
#ifndef COMM_INVITATION_H
#define COMM_INVITATION_H

#include <plait/comm.h>

/* Replaces the file, in one write: a reader finds a whole line or none. */
plait_status invitation_write(const char *path, const plait_unique_id *id);

/* Sets `*found` to false if the file is missing or empty. */
plait_status invitation_read(const char *path, plait_unique_id *out, bool *found);

#endif
