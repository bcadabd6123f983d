/* A source's view, lent over a direct path. */
#ifndef TRANSFER_LOAN_H
#define TRANSFER_LOAN_H

#include "transfer/direct.h"
#include "transfer/message.h"

typedef struct loan {
    const direct_path *path;
    view view; /* its spans have no memory until the loan is open */
    cursor cursor;
    bool is_open;

    void *body;
    const window_name *names;
    const struct lent_span *lent;
    struct window **windows;
    size_t window_count;
} loan;

/* The LOAN message for a view, or NULL if no direct path reaches all of it. */
letter *loan_write(channel *ch, const view *v, const direct_path **path);

/* Checks the body of a LOAN message, which it owns even on failure. */
plait_status loan_read(void *body, size_t bytes, loan **out);

/* Tries to set `is_open`, for copies into `sink`. */
plait_status loan_open(loan *l, channel *ch, const view *sink);

void loan_free(loan *l); /* takes NULL; any thread may call it */

/* Closes the channel's windows that have been retracted and are in no loan, or all of them. */
void windows_retract(channel *ch);
void windows_sweep(channel *ch, bool all);

#endif
