/* Bytes from a stranger at either end of the handshake, and packets from a peer that passed it. */
#include "fuzz.h"

#include "comm/comm.h"
#include "transport/peer_internal.h"

#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum { COMM = 1, FAR_ID = 2, RANKS = 3 };

static conn *own; /* the connection that the driver dialled, until it closes */

static void ignore_packet(conn *c, const packet *p)
{
    (void)c, (void)p;
}

static void own_closed(conn *c, plait_status status)
{
    (void)c, (void)status;
    own = NULL;
}

static void make_pair(int ends[2])
{
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) == 0);
}

static void dial_over(int socket, conn_purpose purpose)
{
    static const conn_handlers handlers = {.received = ignore_packet, .closed = own_closed};
    const route way = route_make(0, made_up_card(0).addresses);
    offer_to_dialer(socket);
    REQUIRE(conn_dial(&way, purpose, 0, &fuzz_job, &handlers, NULL, &own) == PLAIT_OK);
}

static void hang_up(void)
{
    control_lock();
    conn_close(own);
    own = NULL;
    control_unlock();
    settle();
}

/* In pieces, so that packets arrive split. */
static void pour(int socket, input *in)
{
    uint8_t piece[UINT8_MAX];
    const size_t bytes = min_size(take_byte(in), in->left);
    take_bytes(in, piece, bytes);
    send(socket, piece, bytes, MSG_NOSIGNAL);
    settle();
}

void fuzz_acceptor(input *in)
{
    int ends[2];
    make_pair(ends);
    control_lock();
    offer_to_acceptor(ends[0]);
    control_unlock();
    while (in->left > 0)
        pour(ends[1], in);
    close(ends[1]);
    settle();
}

void fuzz_dialer(input *in)
{
    int ends[2];
    make_pair(ends);
    control_lock();
    dial_over(ends[0], FOR_NOTICES);
    control_unlock();
    while (in->left > 0)
        pour(ends[1], in);
    REQUIRE(own == NULL || !own->is_open); /* no input holds a proof of our fresh nonce */
    close(ends[1]);
    hang_up();
}

/* We are rank 0 and the sender rank 1, so that notices have a group to be about. */
static plait_comm *seat_group(void)
{
    plait_comm *comm;
    REQUIRE(comm_create(0, RANKS, &fuzz_job, NULL, NULL, &comm) == PLAIT_OK);
    const card cards[RANKS] = {self.card, made_up_card(FAR_ID), made_up_card(FAR_ID + 1)};
    control_lock();
    REQUIRE(comm_seat_cards(comm, COMM, cards) == PLAIT_OK);
    control_unlock();
    for (int rank = 0; rank < RANKS; rank++)
        comm->members[rank].host = comm->hosts++;
    comm->stage = COMM_READY;
    return comm;
}

/* Most fields hold small numbers, so a short input is spread over the body, a byte to a word. */
static void send_packet(input *in)
{
    static uint32_t body[512];
    const uint32_t type = take_byte(in) % (NOTICE_COUNT + 1);
    uint16_t shape;
    take_bytes(in, &shape, sizeof(shape));
    const size_t bytes = shape % sizeof(body), given = min_size(take_byte(in), bytes);
    memset(body, 0, sizeof(body));
    if (shape < UINT16_MAX / 2)
        take_bytes(in, body, given);
    else
        for (size_t i = 0; i < given / sizeof(*body); i++)
            body[i] = take_byte(in);
    control_lock();
    conn_send(own, type, body, bytes, -1);
    control_unlock();
    settle();
}

void fuzz_packets(input *in)
{
    const uint8_t choice = take_byte(in);
    const conn_purpose purpose = choice < PURPOSE_COUNT ? choice : FOR_NOTICES;
    plait_comm *comm = seat_group();
    int ends[2];
    make_pair(ends);
    control_lock();
    offer_to_acceptor(ends[0]);
    dial_over(ends[1], purpose);
    own->greeting.from = FAR_ID;
    const introduction far = {made_up_card(FAR_ID), .serial = 1};
    if (choice > PURPOSE_COUNT)
        conn_send(own, NOTICE_CARD, &far, sizeof(far), -1);
    control_unlock();
    settle();

    while (in->left > 0 && own != NULL) {
        if (take_byte(in) == UINT8_MAX)
            pour(own->watch.fd, in);
        else
            send_packet(in);
    }
    hang_up();
    plait_comm_abort(comm);
    comm_release(comm, HANDLE_USE);
    settle();
}
