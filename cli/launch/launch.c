/* The launcher is two processes. The one the user started only relays signals and an exit status.
 * Its child, the supervisor, is the ranks' parent, and so is still there to end them and all their
 * descendants if the first is killed outright.
 *
 * Everything stays in the caller's process group. The terminal then treats the job as one program:
 * rank 0 can read it, and Ctrl-C and Ctrl-Z reach every process. */
#include "launch.h"

#include "args.h"
#include "clock.h"
#include "join_file.h"
#include "signals.h"
#include "supervise.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static int relay_until_exit(pid_t supervisor)
{
    bool interrupted = false;
    int how;
    while (waitpid(supervisor, &how, WNOHANG) != supervisor) {
        const signal_event event = signals_wait(NEVER);
        if (event.from_keyboard)
            interrupted |= event.number == SIGINT;
        else if (event.kind != SIGNAL_WAKES)
            kill(supervisor, event.number);
    }
    if (WIFSIGNALED(how))
        complain("the ranks' supervisor was killed by signal %d (%s), and they with it",
                 WTERMSIG(how), strsignal(WTERMSIG(how)));

    /* A shell abandons its script on Ctrl-C only if the command died of the signal. */
    if (interrupted && exit_status_of(how) == STATUS_SIGNAL_BASE + SIGINT) {
        signals_restore();
        raise(SIGINT);
    }
    return exit_status_of(how);
}

/* Both processes clean up, since either may be killed. */
static int clean_up(int status)
{
    join_file_clean_up();
    return status;
}

int launch(const job_spec *job)
{
    const pid_t launcher = getpid();
    signals_take_over();
    if (job->max_restarts > 0 && !join_file_prepare())
        return clean_up(EXIT_FAILURE);
    const pid_t supervisor = fork();
    if (supervisor == 0)
        _exit(clean_up(supervise(job, launcher)));
    if (supervisor < 0) {
        complain("cannot start a process: %s; check 'ulimit -u' and free memory", strerror(errno));
        return clean_up(EXIT_FAILURE);
    }
    return clean_up(relay_until_exit(supervisor));
}
