#include "loan.h"

/* Those that nobody waits for, oldest first. */
static struct {
    loan *first, **end;
    size_t count, next_sweep;
} unattended = {.end = &unattended.first};

void loan_repay(loan *l)
{
    const size_t count = l->count;
    l->count = 0; /* a destructor may let another thread in */
    holds_release(l->holds, count);
}

void loan_free(loan *l)
{
    if (l == NULL)
        return;
    loan_repay(l);
    plait_request_free(l->request);
    plait_event_destroy(l->event);
    Py_XDECREF(l->failed_ranks);
    PyMem_Free(l->holds);
    PyMem_Free(l);
}

bool loan_is_over(loan *l)
{
    bool done = false;
    if (l->request == NULL)
        return l->event == NULL || plait_event_test(l->event, 0, &done) != PLAIT_OK || done;
    return l->count == 0 || plait_request_test(l->request, 0, &done) != PLAIT_OK || done;
}

/* Looks past the first unfinished loan only when their number has doubled, so that each costs a
 * constant. */
static void collect(bool thoroughly)
{
    thoroughly |= unattended.count > unattended.next_sweep;
    loan *over = NULL;
    for (loan **link = &unattended.first, *l; (l = *link) != NULL;) {
        if (!loan_is_over(l)) {
            if (!thoroughly)
                break;
            link = &l->next;
            continue;
        }
        if ((*link = l->next) == NULL)
            unattended.end = link;
        unattended.count--;
        l->next = over;
        over = l;
    }
    if (thoroughly)
        unattended.next_sweep = 2 * unattended.count + 8;
    for (loan *next; over != NULL; over = next) {
        next = over->next;
        loan_free(over);
    }
}

void loans_collect(void)
{
    collect(true);
}

void loan_leave_unattended(loan *l)
{
    l->next = NULL;
    *unattended.end = l;
    unattended.end = &l->next;
    unattended.count++;
    collect(false);
}

handle *handle_in(const hold *h, const handle_kind *kind)
{
    const bool is_handle = h->release == release_handle ||
                           (h->release == release_object && Py_TYPE(h->pointer) == handle_type);
    return is_handle && ((handle *)h->pointer)->kind == kind ? h->pointer : NULL;
}

handle *loan_first_handle(const loan *l, const handle_kind *kind)
{
    for (size_t i = 0; l != NULL && i < l->count; i++)
        if (handle_in(&l->holds[i], kind) != NULL)
            return l->holds[i].pointer;
    return NULL;
}

/* The library keeps what started operations need, so closing these need not wait for them. */
void loan_free_handles(loan *l)
{
    for (size_t i = 0; i < l->count; i++) {
        hold *h = &l->holds[i];
        if (h->release != release_handle ||
            !(handle_in(h, &comm_kind) || handle_in(h, &stream_kind)))
            continue;
        h->release = release_object;
        handle_release((handle *)Py_NewRef(h->pointer));
    }
}

/* With no event to be had, the only safe course is to wait for the stream. */
void loan_leave_to_stream(loan *l, const handle *stream)
{
    PyThreadState *thread = PyEval_SaveThread();
    const bool is_marked =
        plait_event_create(plait_stream_device(stream->pointer), &l->event) == PLAIT_OK &&
        plait_event_record(l->event, stream->pointer) == PLAIT_OK;
    for (bool done = is_marked; !done;)
        if (plait_stream_test(stream->pointer, UINT32_MAX, &done) != PLAIT_OK)
            break;
    PyEval_RestoreThread(thread);
    loan_free_handles(l);
    loan_leave_unattended(l);
}

bool loan_make_room(loan *l, size_t more)
{
    if (l->count + more <= l->capacity)
        return true;
    const size_t capacity = 2 * l->capacity + more;
    hold *grown = PyMem_Realloc(l->holds, capacity * sizeof(hold));
    if (grown == NULL)
        return false;
    l->holds = grown;
    l->capacity = capacity;
    return true;
}
