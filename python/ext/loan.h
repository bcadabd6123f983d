/* How long the arrays of an operation that runs later are kept. The GIL guards all of it. */
#ifndef PYTHON_LOAN_H
#define PYTHON_LOAN_H

#include "binding.h"

/* What some operations have borrowed. */
typedef struct loan {
    hold *holds;
    size_t count, capacity;
    bool has_streamless_call;

    /* Once they have started, one of these says when they are done. */
    plait_request *request;
    plait_event *event;

    PyObject *failed_ranks;
    struct loan *next;
} loan;

bool loan_make_room(loan *l, size_t more);
bool loan_is_over(loan *l);

/* Lets go of the holds now. The second also frees the loan, which may be NULL. */
void loan_repay(loan *l);
void loan_free(loan *l);

/* These free it once its request, or the stream's work so far, is done. */
void loan_leave_unattended(loan *l);
void loan_leave_to_stream(loan *l, const handle *stream);

/* Lets its communicators and streams be closed. */
void loan_free_handles(loan *l);

/* NULL if there is none of that kind. */
handle *handle_in(const hold *h, const handle_kind *kind);
handle *loan_first_handle(const loan *l, const handle_kind *kind);

#endif
