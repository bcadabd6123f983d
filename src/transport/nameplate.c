#include "transport/nameplate.h"

#include "transport/control.h"
#include "transport/endpoint.h"
#include "transport/socket.h"

#include <sys/epoll.h>
#include <sys/socket.h>

static void knocked(watch *w)
{
    recv(w->fd, NULL, 0, 0);
    bell_ring(self.bell);
}

static watch plate = {-1, knocked};

/* Not the listener's own name, since some sandboxes give all types of socket one namespace. */
static socklen_t name_of(uint64_t id, struct sockaddr_un *out)
{
    return address_of_unix_name(~id, out);
}

static int open_datagram_socket(void)
{
    return fd_adopt(socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
}

plait_status nameplate_open(uint64_t own_id)
{
    struct sockaddr_un name;
    const socklen_t length = name_of(own_id, &name);
    plate.fd = open_datagram_socket();
    if (plate.fd < 0 || bind(plate.fd, (struct sockaddr *)&name, length) != 0)
        return fail_errno("cannot open a Unix socket");
    return watch_add(&plate, EPOLLIN);
}

void nameplate_close(void)
{
    watch_remove(&plate);
    fd_close(plate.fd);
    plate.fd = -1;
}

plait_status nameplate_look_for(uint64_t id, bool *found)
{
    struct sockaddr_un name;
    const socklen_t length = name_of(id, &name);
    const int fd = open_datagram_socket();
    if (fd < 0)
        return fail_errno("cannot open a socket");
    *found = connect(fd, (struct sockaddr *)&name, length) == 0;
    fd_close(fd);
    return *found || !socket_is_starved() ? PLAIT_OK : fail_errno("cannot connect a socket");
}

static bool has_no_room(int fd, uint64_t id)
{
    struct sockaddr_un name;
    const socklen_t length = name_of(id, &name);
    return sendto(fd, "", 0, 0, (struct sockaddr *)&name, length) < 0 && socket_may_retry();
}

/* Knocks that wait to be read count against the socket that sent them, so a new one has room. If
 * the want of room is the receiver's, it has been knocked already. */
void nameplate_knock(uint64_t id)
{
    if (!has_no_room(plate.fd, id))
        return;
    const int spare = open_datagram_socket();
    has_no_room(spare, id);
    fd_close(spare);
}

static void forget_in_child(void)
{
    plate.fd = -1;
}

__attribute__((constructor)) static void at_load(void)
{
    pthread_atfork(NULL, NULL, forget_in_child);
}
