/* A job's id and key, and the ring of those that this process accepts connections for. */
#ifndef TRANSPORT_CREDENTIAL_H
#define TRANSPORT_CREDENTIAL_H

#include <plait/status.h>

enum { KEY_BYTES = 32, PROOF_BYTES = 32 };

typedef struct credential {
    uint64_t job;
    uint8_t key[KEY_BYTES];
} credential;

/* Must have succeeded before anything else here is used. */
plait_status crypto_start(void);

uint64_t random_id(void); /* never 0 */
void random_fill(void *bytes, size_t count);

/* A collision-resistant id, never 0, for `bytes` within the scope of another id. */
uint64_t derive_id(uint64_t scope, const void *bytes, size_t count);

/* The credential of `job` under PLAIT_TOKEN, else under the user's key file. */
plait_status credential_from_user(uint64_t job, credential *out);

/* Proves to a holder of the same credential that we have seen `transcript`. */
void credential_prove(const credential *held, const void *transcript, size_t bytes,
                      uint8_t proof[PROOF_BYTES]);
bool credential_verify(const credential *held, const void *transcript, size_t bytes,
                       const uint8_t proof[PROOF_BYTES]);

/* The key ring counts holders, and needs the control lock. */
plait_status keyring_hold(const credential *held);
void keyring_release(const credential *held);
void keyring_revoke(const credential *held); /* unlike a released one, it is refused at once */

/* The credential of `job` that made `proof`, or NULL. `*known` tells whether the job is. */
const credential *keyring_match(uint64_t job, const void *transcript, size_t bytes,
                                const uint8_t proof[PROOF_BYTES], bool *known);

#endif
