/* The launcher installs no handlers: it blocks the signals it cares for, and waits for them. */
#ifndef CLI_LAUNCH_SIGNALS_H
#define CLI_LAUNCH_SIGNALS_H

#include <signal.h>
#include <stdbool.h>

enum { STATUS_SIGNAL_BASE = 128 };

typedef enum signal_kind {
    SIGNAL_WAKES,    /* a child or the parent may have ended, or the deadline has passed */
    SIGNAL_NOTIFIES, /* meant for the ranks */
    SIGNAL_ENDS_JOB, /* meant for the ranks, which must then end */
} signal_kind;

typedef struct signal_event {
    signal_kind kind;
    int number;         /* 0 if none came */
    pid_t sender;       /* for SIGCHLD, the first child to have ended */
    bool from_keyboard; /* so the whole process group has it already */
} signal_event;

/* Signals that the caller ignores, as under nohup, stay ignored. */
void signals_take_over(void);

/* Puts back what this process inherited. */
void signals_restore(void);

signal_event signals_wait(double deadline_s);

/* What a shell would report for waitpid's result. */
int exit_status_of(int how);

#endif
