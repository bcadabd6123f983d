/* UCX dials its own sockets, so no relay can be put in their way. These stand in for libc's reads.
 */
#undef _FORTIFY_SOURCE /* which defines recv itself */
#include "kv/tap.h"

#include "support/check.h"

#include <errno.h>
#include <stdatomic.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

static _Atomic damage arranged;
static _Atomic size_t doomed_byte, delivered[1024]; /* by descriptor */

void tap_arrange(damage kind, size_t offset)
{
    for (size_t fd = 0; fd < COUNT_OF(delivered); fd++)
        delivered[fd] = 0;
    doomed_byte = offset;
    arranged = kind;
}

static ssize_t pass_on(int fd, const struct iovec *piece, ssize_t got)
{
    if (got <= 0 || arranged == DAMAGE_NONE || (size_t)fd >= COUNT_OF(delivered))
        return got;
    size_t at = doomed_byte - atomic_fetch_add(&delivered[fd], got);
    if (at >= (size_t)got)
        return got;
    if (atomic_exchange(&arranged, DAMAGE_NONE) == DAMAGE_CUT) {
        shutdown(fd, SHUT_RDWR);
        errno = ECONNRESET;
        return -1;
    }
    for (; at >= piece->iov_len; piece++)
        at -= piece->iov_len;
    ((char *)piece->iov_base)[at] ^= 4;
    return got;
}

__attribute__((visibility("default"))) ssize_t recv(int fd, void *buf, size_t n, int flags)
{
    return pass_on(fd, &(struct iovec){buf, n},
                   syscall(SYS_recvfrom, fd, buf, n, flags, NULL, NULL));
}

__attribute__((visibility("default"))) ssize_t recvmsg(int fd, struct msghdr *message, int flags)
{
    return pass_on(fd, message->msg_iov, syscall(SYS_recvmsg, fd, message, flags));
}
