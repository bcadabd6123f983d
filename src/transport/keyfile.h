/* The user's secret, for jobs that bring none: one line of text in ~/.plait/key. */
#ifndef TRANSPORT_KEYFILE_H
#define TRANSPORT_KEYFILE_H

#include <plait/status.h>

enum { KEYFILE_BYTES = 1024 };

/* Reads the secret, making the file on first use. */
plait_status keyfile_read(char secret[KEYFILE_BYTES]);

#endif
