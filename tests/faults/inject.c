/* CMakeLists.txt reads the names to wrap from the lines that start with WRAP. */
#include "inject.h"

#include <errno.h>
#include <fcntl.h>
#include <iconv.h>
#include <ifaddrs.h>
#include <jansson.h>
#include <netdb.h>
#include <poll.h>
#include <pthread.h>
#include <search.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <unistd.h>

_Thread_local bool is_spared;
static fault *_Atomic armed;
static atomic_long blocks, pages;

void inject(fault *f)
{
    armed = f;
}

long blocks_held(void)
{
    return blocks;
}

long pages_mapped(void)
{
    return pages;
}

enum { NO_MEMORY = -1 }; /* ENOMEM, from a call whose purpose is to allocate */

static bool strikes(const char *function, const void *caller, int cause)
{
    fault *f = armed;
    if (f == NULL || is_spared)
        return false;
    const int code = cause == NO_MEMORY ? ENOMEM : cause;
    if (++f->calls == f->nth) {
        f->function = function;
        f->caller = caller;
        f->is_allocation = cause == NO_MEMORY;
        f->code = code;
    } else if (!f->is_kept || f->code != code) {
        return false;
    }
    errno = code;
    return true;
}

/* A call that would block does not count, or the count would be that of a polling loop. */
static bool is_ready(int fd, short events)
{
    return armed != NULL && poll(&(struct pollfd){.fd = fd, .events = events}, 1, 0) == 1;
}

static void *counted(void *block)
{
    blocks += block != NULL;
    return block;
}

#define FAILS_WITH(cause) strikes(__func__ + strlen("__wrap_"), __builtin_return_address(0), cause)

#define WRAP(type, name, ...)                                                                      \
    type __wrap_##name(__VA_ARGS__);                                                               \
    type __wrap_##name(__VA_ARGS__)

/* For a system call, which gives -1. */
#define WRAP_CALL(type, name, fails, arguments, ...)                                               \
    WRAP(type, name, __VA_ARGS__)                                                                  \
    {                                                                                              \
        return (fails) ? -1 : name arguments;                                                      \
    }

/* ---- Memory ---- */

WRAP(void *, malloc, size_t bytes)
{
    return FAILS_WITH(NO_MEMORY) ? NULL : counted(malloc(bytes));
}

WRAP(void *, calloc, size_t count, size_t bytes)
{
    return FAILS_WITH(NO_MEMORY) ? NULL : counted(calloc(count, bytes));
}

WRAP(void *, aligned_alloc, size_t alignment, size_t bytes)
{
    return FAILS_WITH(NO_MEMORY) ? NULL : counted(aligned_alloc(alignment, bytes));
}

WRAP(void *, realloc, void *old, size_t bytes)
{
    if (FAILS_WITH(NO_MEMORY))
        return NULL;
    return old == NULL ? counted(malloc(bytes)) : realloc(old, bytes);
}

WRAP(char *, strdup, const char *text)
{
    return FAILS_WITH(NO_MEMORY) ? NULL : counted(strdup(text));
}

/* Its buffer comes to be the library's to free. */
WRAP(FILE *, open_memstream, char **buffer, size_t *bytes)
{
    return FAILS_WITH(NO_MEMORY) ? NULL : counted(open_memstream(buffer, bytes));
}

WRAP(void, free, void *block)
{
    blocks -= block != NULL;
    free(block);
}

__attribute__((constructor)) static void wrap_jansson(void)
{
    json_set_alloc_funcs(__wrap_malloc, __wrap_free);
}

WRAP(void *, tsearch, const void *key, void **root, int (*compare)(const void *, const void *))
{
    return FAILS_WITH(NO_MEMORY) ? NULL : tsearch(key, root, compare);
}

WRAP(iconv_t, iconv_open, const char *to, const char *from)
{
    return FAILS_WITH(NO_MEMORY) ? (iconv_t)-1 : iconv_open(to, from);
}

WRAP(int, getaddrinfo, const char *host, const char *port, const struct addrinfo *hints,
     struct addrinfo **out)
{
    return FAILS_WITH(NO_MEMORY) ? EAI_MEMORY : getaddrinfo(host, port, hints, out);
}

static long pages_in(size_t bytes)
{
    return (long)((bytes + getpagesize() - 1) / getpagesize());
}

WRAP(void *, mmap, void *at, size_t bytes, int protection, int flags, int fd, off_t offset)
{
    void *base =
        FAILS_WITH(NO_MEMORY) ? MAP_FAILED : mmap(at, bytes, protection, flags, fd, offset);
    if (base != MAP_FAILED && !(flags & MAP_FIXED))
        pages += pages_in(bytes);
    return base;
}

WRAP(int, munmap, void *at, size_t bytes)
{
    const int result = munmap(at, bytes);
    if (result == 0)
        pages -= pages_in(bytes);
    return result;
}

/* ---- Threads, and calls whose arguments vary ---- */

WRAP(int, pthread_create, pthread_t *out, const pthread_attr_t *how, void *(*run)(void *),
     void *argument)
{
    return FAILS_WITH(EAGAIN) ? EAGAIN : pthread_create(out, how, run, argument);
}

WRAP(int, open, const char *path, int flags, ...)
{
    va_list rest;
    va_start(rest, flags);
    const mode_t mode = flags & O_CREAT ? va_arg(rest, mode_t) : 0;
    va_end(rest);
    return FAILS_WITH(EMFILE) ? -1 : open(path, flags, mode);
}

/* These two pass on as many words as any use has, as the C library's own do. */
WRAP(int, fcntl, int fd, int command, long argument)
{
    return command == F_DUPFD_CLOEXEC && FAILS_WITH(EMFILE) ? -1 : fcntl(fd, command, argument);
}

WRAP(long, syscall, long number, long a, long b, long c, long d, long e, long f)
{
    return number == SYS_pidfd_open && FAILS_WITH(EMFILE) ? -1 : syscall(number, a, b, c, d, e, f);
}

/* ---- The rest, each with an error that its manual lists ---- */

/* clang-format off */
WRAP_CALL(int, memfd_create, FAILS_WITH(EMFILE), (name, flags), const char *name, unsigned flags)
WRAP_CALL(int, epoll_create1, FAILS_WITH(EMFILE), (flags), int flags)
WRAP_CALL(int, timerfd_create, FAILS_WITH(EMFILE), (clock, flags), int clock, int flags)
WRAP_CALL(int, eventfd, FAILS_WITH(EMFILE), (count, flags), unsigned count, int flags)
WRAP_CALL(int, mkostemp, FAILS_WITH(EMFILE), (path, flags), char *path, int flags)
WRAP_CALL(int, getifaddrs, FAILS_WITH(EMFILE), (out), struct ifaddrs **out)
WRAP_CALL(int, socket, FAILS_WITH(EMFILE), (family, type, protocol),
          int family, int type, int protocol)
WRAP_CALL(int, accept4, is_ready(fd, POLLIN) && FAILS_WITH(EMFILE), (fd, from, bytes, flags),
          int fd, struct sockaddr *from, socklen_t *bytes, int flags)

WRAP_CALL(int, bind, FAILS_WITH(ENOMEM), (fd, to, bytes),
          int fd, const struct sockaddr *to, socklen_t bytes)
WRAP_CALL(int, listen, FAILS_WITH(EADDRINUSE), (fd, backlog), int fd, int backlog)
WRAP_CALL(int, connect, FAILS_WITH(ENOBUFS), (fd, to, bytes),
          int fd, const struct sockaddr *to, socklen_t bytes)
WRAP_CALL(int, getsockname, FAILS_WITH(ENOBUFS), (fd, out, bytes),
          int fd, struct sockaddr *out, socklen_t *bytes)
WRAP_CALL(int, setsockopt, FAILS_WITH(ENOBUFS), (fd, level, name, value, bytes),
          int fd, int level, int name, const void *value, socklen_t bytes)
WRAP_CALL(int, epoll_ctl, change == EPOLL_CTL_ADD && FAILS_WITH(ENOSPC), (epoll, change, fd, event),
          int epoll, int change, int fd, struct epoll_event *event)
WRAP_CALL(int, poll, FAILS_WITH(ENOMEM), (fds, count, wait_ms),
          struct pollfd *fds, nfds_t count, int wait_ms)

WRAP_CALL(ssize_t, sendmsg, is_ready(fd, POLLOUT) && FAILS_WITH(ENOMEM), (fd, message, flags),
          int fd, const struct msghdr *message, int flags)
WRAP_CALL(ssize_t, send, is_ready(fd, POLLOUT) && FAILS_WITH(ENOBUFS), (fd, data, bytes, flags),
          int fd, const void *data, size_t bytes, int flags)
WRAP_CALL(ssize_t, sendto, FAILS_WITH(ENOBUFS), (fd, data, bytes, flags, to, to_bytes),
          int fd, const void *data, size_t bytes, int flags, const struct sockaddr *to,
          socklen_t to_bytes)
WRAP_CALL(ssize_t, recvmsg, is_ready(fd, POLLIN) && FAILS_WITH(ENOMEM), (fd, message, flags),
          int fd, struct msghdr *message, int flags)
WRAP_CALL(ssize_t, recv, is_ready(fd, POLLIN) && FAILS_WITH(ENOMEM), (fd, data, bytes, flags),
          int fd, void *data, size_t bytes, int flags)

WRAP_CALL(int, ftruncate, FAILS_WITH(EFBIG), (fd, bytes), int fd, off_t bytes)
WRAP_CALL(int, fallocate, FAILS_WITH(ENOSPC), (fd, mode, at, bytes),
          int fd, int mode, off_t at, off_t bytes)
WRAP_CALL(int, madvise, FAILS_WITH(EAGAIN), (at, bytes, advice), void *at, size_t bytes, int advice)
WRAP_CALL(int, fstat, FAILS_WITH(ENOMEM), (fd, out), int fd, struct stat *out)
WRAP_CALL(int, stat, FAILS_WITH(ENOMEM), (path, out), const char *path, struct stat *out)
WRAP_CALL(ssize_t, read, FAILS_WITH(EIO), (fd, data, bytes), int fd, void *data, size_t bytes)
WRAP_CALL(ssize_t, write, FAILS_WITH(ENOSPC), (fd, data, bytes),
          int fd, const void *data, size_t bytes)
WRAP_CALL(int, mkdir, FAILS_WITH(ENOSPC), (path, mode), const char *path, mode_t mode)
WRAP_CALL(int, link, FAILS_WITH(ENOSPC), (from, to), const char *from, const char *to)
WRAP_CALL(int, rename, FAILS_WITH(ENOSPC), (from, to), const char *from, const char *to)
WRAP_CALL(int, fsync, FAILS_WITH(EIO), (fd), int fd)
/* clang-format on */
