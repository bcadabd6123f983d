/* The linker's --wrap sends the library's calls of five functions here. */
#include "fuzz.h"

#include "comm/comm.h"

#include <errno.h>
#include <setjmp.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <unistd.h>

plait_status __wrap_thread_start(const char *name, void *(*run)(void *), void *argument,
                                 const pthread_t *out);
int __real_epoll_wait(int epoll, struct epoll_event *events, int most, int timeout);
int __wrap_epoll_wait(int epoll, struct epoll_event *events, int most, int timeout);
int __wrap_socket_dial(const address *where, const ip_address *from);
int __wrap_socket_accept(int listening);
plait_status __real_comm_prepare_process(void);
plait_status __wrap_comm_prepare_process(void);

const credential fuzz_job = {.job = 1};

static void *(*run_control)(void *);
static jmp_buf settled;
static int for_dialer = -1, for_acceptor = -1;
static listener door;

uint8_t take_byte(input *in)
{
    uint8_t byte;
    take_bytes(in, &byte, 1);
    return byte;
}

void take_bytes(input *in, void *into, size_t bytes)
{
    const size_t taken = min_size(bytes, in->left);
    memset(into, 0, bytes);
    memcpy(into, in->next, taken);
    in->next += taken;
    in->left -= taken;
}

uint64_t take_number(input *in)
{
    uint64_t number = take_byte(in);
    if (number == UINT8_MAX)
        take_bytes(in, &number, sizeof(number));
    return number;
}

const char *file_holding(const void *data, size_t bytes)
{
    static char path[32];
    static int fd = -1;
    if (fd < 0)
        snprintf(path, sizeof(path), "/proc/self/fd/%d", fd = memfd_create("input", 0));
    REQUIRE(ftruncate(fd, 0) == 0 && pwrite(fd, data, bytes, 0) == (ssize_t)bytes);
    return path;
}

card made_up_card(uint64_t id)
{
    return (card){.id = id, .transports = ALLOWS_TCP, .addresses = {{.port = 1}}, .host = "far"};
}

plait_status __wrap_thread_start(const char *name, void *(*run)(void *), void *argument,
                                 const pthread_t *out)
{
    (void)argument, (void)out;
    if (strcmp(name, "plait-link") == 0) /* the driver polls the channel itself */
        return PLAIT_OK;
    if (strcmp(name, "plait-control") != 0)
        return fail(PLAIT_ERR_SYSTEM, "the fuzzer has one thread");
    run_control = run;
    return PLAIT_OK;
}

int __wrap_epoll_wait(int epoll, struct epoll_event *events, int most, int timeout)
{
    (void)timeout;
    const int count = __real_epoll_wait(epoll, events, most, 0);
    if (count == 0)
        longjmp(settled, 1);
    return count;
}

void settle(void)
{
    if (setjmp(settled) == 0)
        run_control(NULL);
}

static int hand_out(int *socket, int code_if_none)
{
    const int fd = *socket;
    *socket = -1;
    errno = code_if_none;
    return fd;
}

int __wrap_socket_dial(const address *where, const ip_address *from)
{
    (void)where, (void)from;
    return hand_out(&for_dialer, ECONNREFUSED);
}

int __wrap_socket_accept(int listening)
{
    (void)listening;
    return hand_out(&for_acceptor, EAGAIN);
}

/* Checking the environment for each input would take most of the time. */
plait_status __wrap_comm_prepare_process(void)
{
    return self.bell != NULL ? PLAIT_OK : __real_comm_prepare_process();
}

void offer_to_dialer(int socket)
{
    for_dialer = socket;
}

void offer_to_acceptor(int socket)
{
    for_acceptor = socket;
    door.watch.ready(&door.watch);
}

void harness_open(void)
{
    setenv("PLAIT_TRANSPORTS", "shm", true); /* so that it listens on no network */
    setenv("PLAIT_SILENCE_MS", "0", true);
    REQUIRE(comm_prepare_process() == PLAIT_OK);
    self.card.transports = ALLOWS_TCP;
    self.card.birth.scope = 0; /* so that it looks at no other process */
    control_lock();
    REQUIRE(keyring_hold(&fuzz_job) == PLAIT_OK);
    REQUIRE(listener_open(&door, &(address){.unix_name = random_id()}) == PLAIT_OK);
    door.is_local = false;
    control_unlock();
}
