#include "signals.h"

#include "clock.h"

#include <sys/wait.h>

static const struct {
    int number;
    signal_kind kind;
} handled[] = {
    {SIGHUP, SIGNAL_ENDS_JOB},  {SIGINT, SIGNAL_ENDS_JOB},  {SIGQUIT, SIGNAL_ENDS_JOB},
    {SIGTERM, SIGNAL_ENDS_JOB}, {SIGUSR1, SIGNAL_NOTIFIES}, {SIGUSR2, SIGNAL_NOTIFIES},
    {SIGCHLD, SIGNAL_WAKES},    {SIGCONT, SIGNAL_WAKES},
};
enum { HANDLED = sizeof(handled) / sizeof(handled[0]) };

static sigset_t awaited, inherited_mask;
static struct sigaction inherited_child_action;

void signals_take_over(void)
{
    /* With SIGCHLD ignored, the kernel would discard the ranks' statuses. */
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &inherited_child_action);

    sigemptyset(&awaited);
    for (int i = 0; i < HANDLED; i++) {
        struct sigaction action;
        sigaction(handled[i].number, NULL, &action);
        if (action.sa_handler != SIG_IGN || handled[i].kind == SIGNAL_WAKES)
            sigaddset(&awaited, handled[i].number);
    }
    /* These two become errors of write. */
    sigset_t blocked = awaited;
    sigaddset(&blocked, SIGPIPE);
    sigaddset(&blocked, SIGXFSZ);
    pthread_sigmask(SIG_BLOCK, &blocked, &inherited_mask);
}

void signals_restore(void)
{
    sigaction(SIGCHLD, &inherited_child_action, NULL);
    pthread_sigmask(SIG_SETMASK, &inherited_mask, NULL);
}

signal_event signals_wait(double deadline_s)
{
    siginfo_t info;
    int number;
    if (deadline_s == NEVER) {
        number = sigwaitinfo(&awaited, &info);
    } else {
        const struct timespec left = time_until(deadline_s);
        number = sigtimedwait(&awaited, &info, &left);
    }
    for (int i = 0; i < HANDLED; i++) {
        if (handled[i].number == number) {
            const bool has_key = number == SIGINT || number == SIGQUIT;
            return (signal_event){handled[i].kind, number, info.si_pid,
                                  has_key && info.si_code == SI_KERNEL};
        }
    }
    return (signal_event){.kind = SIGNAL_WAKES};
}

int exit_status_of(int how)
{
    return WIFSIGNALED(how) ? STATUS_SIGNAL_BASE + WTERMSIG(how) : WEXITSTATUS(how);
}
