/* How the members of a troubled group agree on who is left, and on the least of a number that each
 * brings. A pure state machine: it has no clock, socket, lock or thread, and speaks through `send`.
 *
 * All who reach a verdict reach the same one. It leaves out a live member only with the consent of
 * a majority of those not known dead, a tie going to the side with the lowest rank. */
#ifndef COMM_CONSENSUS_CONSENSUS_H
#define COMM_CONSENSUS_CONSENSUS_H

#include <plait/status.h>

typedef struct consensus consensus;

/* Must not call back into the machine. `to` is never the own rank. A message has 40 bytes, and 4
 * more for every 8 ranks or part thereof; it is only valid during the call. */
typedef void consensus_sender(void *context, int to, const void *message, size_t bytes);

/* Safety rests on the second half of STANDING_DEAD. For a death known only by report, or if any of
 * the dead one's messages may have been lost or thrown away, say STANDING_SILENT: the machines of
 * its witnesses will pass the death on, together with its votes. */
typedef enum standing {
    STANDING_EXPECTED, /* in touch, and worth waiting for */
    STANDING_SILENT,   /* may be alive, and may become expected again */
    STANDING_DEAD,     /* for certain and for good; all that it sent us has been delivered */
} standing;

typedef struct verdict {
    int count;
    const int *ranks; /* ascending; each of them had joined */
    uint64_t least;   /* of their numbers */
} verdict;

/* Until it joins, a member only listens: it is not counted in, but can learn the verdict and pass
 * on what it hears. A member has one machine for good: a second would forget how the first voted.
 */
plait_status consensus_create(int rank, int size, consensus_sender *send, void *context,
                              consensus **out);
void consensus_free(consensus *c); /* takes NULL */

/* Later calls change nothing. */
void consensus_join(consensus *c, uint64_t number);

/* `message` needs no alignment. False, with nothing changed, if it makes no sense. */
bool consensus_receive(consensus *c, int from, const void *message, size_t bytes);

/* All members start as expected. Repeating what is known costs nothing. */
void consensus_learn(consensus *c, int rank, standing news);

/* Call it now and then: it sends again whatever may have been lost. */
void consensus_tick(consensus *c);

/* Sends all that this member knows to one that it has only now come in touch with. */
void consensus_brief(consensus *c, int rank);

/* Whether messages to `rank` matter: those between a member and the leader, and public votes.
 * Others only spread news, for which any connected graph will do. */
bool consensus_needs(const consensus *c, int rank);

bool consensus_is_public(const consensus *c);

/* NULL until there is one. By then it has been sent to every member not known dead. */
const verdict *consensus_verdict(const consensus *c);

/* Whether `rank` is known to have joined. */
bool consensus_has_joined(const consensus *c, int rank);

#endif
