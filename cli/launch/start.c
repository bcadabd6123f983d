#include "start.h"

#include "args.h"
#include "bind.h"
#include "environment.h"
#include "signals.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

enum { SPARE_DESCRIPTORS = 16 };

/* Shared with the children, which is how one that cannot exec leaves word of why. */
struct starter {
    const job_spec *job;
    struct rlimit inherited_descriptors;
    bool bind;
    int errors[MAX_LOCAL_RANKS];
    topology machine;
};

static bool raise_descriptor_limit(starter *start)
{
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    start->inherited_descriptors = limit;

    const job_spec *job = start->job;
    const int needed = (job->label ? OUTPUT_STREAMS * job->local_ranks : 0) + SPARE_DESCRIPTORS;
    if ((rlim_t)needed > limit.rlim_max) {
        complain("%d ranks need %d file descriptors here, but the hard limit is %llu; raise it "
                 "(ulimit -Hn), start fewer ranks or use --no-label",
                 job->local_ranks, needed, (unsigned long long)limit.rlim_max);
        return false;
    }
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
    return true;
}

starter *starter_create(const job_spec *job)
{
    starter *start = MAP_FAILED;
    if (environment_set_job(job))
        start =
            mmap(NULL, sizeof(*start), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED) {
        complain("cannot prepare the job: %s", strerror(errno));
        return NULL;
    }
    start->job = job;
    if (!raise_descriptor_limit(start)) {
        starter_destroy(start);
        return NULL;
    }
    cpu_mask allowed;
    start->bind = job->bind && job->local_ranks > 1 &&
                  sched_getaffinity(0, sizeof(allowed), allowed.bits) == 0;
    if (start->bind)
        topology_read("/sys/devices/system", &allowed, &start->machine);
    return start;
}

void starter_destroy(starter *start)
{
    if (start != NULL)
        munmap(start, sizeof(*start));
}

static bool redirect(const int streams[OUTPUT_STREAMS], bool keep_stdin)
{
    for (int i = 0; i < OUTPUT_STREAMS; i++)
        if (streams[i] >= 0 && dup2(streams[i], STDOUT_FILENO + i) < 0)
            return false;
    if (keep_stdin)
        return true;
    close(STDIN_FILENO);
    return open("/dev/null", O_RDONLY) == STDIN_FILENO;
}

_Noreturn static void become_rank(starter *start, int local_rank, pid_t parent,
                                  const int streams[OUTPUT_STREAMS])
{
    const job_spec *job = start->job;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent)
        _exit(EXIT_FAILURE);

    if (redirect(streams, global_rank(job, local_rank) == 0)) {
        setrlimit(RLIMIT_NOFILE, &start->inherited_descriptors);
        if (start->bind) {
            /* Binding only buys speed, so a refusal is no reason to stop. */
            const cpu_mask share = bind_share(&start->machine, local_rank, job->local_ranks);
            sched_setaffinity(0, sizeof(share), share.bits);
        }
        signals_restore();
        execvp(job->argv[0], job->argv);
    }
    start->errors[local_rank] = errno;
    _exit(errno == ENOENT ? STATUS_NOT_FOUND : STATUS_CANNOT_EXECUTE);
}

pid_t start_rank(starter *start, output *out, int local_rank, int times_replaced)
{
    /* Before the fork: the child of a process with threads must not allocate. */
    if (!environment_set_rank(start->job, local_rank, times_replaced))
        return -1;
    int streams[OUTPUT_STREAMS] = {-1, -1};
    const pid_t parent = getpid();
    const pid_t pid = output_connect(out, local_rank, streams) ? fork() : -1;
    if (pid == 0)
        become_rank(start, local_rank, parent, streams);

    const int error = errno;
    for (int i = 0; i < OUTPUT_STREAMS; i++)
        if (streams[i] >= 0)
            close(streams[i]);
    errno = error;
    return pid;
}

int start_error(const starter *start, int local_rank)
{
    return start->errors[local_rank];
}
