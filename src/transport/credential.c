#include "transport/credential.h"

#include "base/list.h"
#include "base/options.h"
#include "base/util.h"
#include "transport/keyfile.h"

#include <pthread.h>
#include <sodium.h>
#include <string.h>

_Static_assert(KEY_BYTES == crypto_auth_KEYBYTES && PROOF_BYTES == crypto_auth_BYTES, "");

plait_status crypto_start(void)
{
    return sodium_init() >= 0 ? PLAIT_OK : fail(PLAIT_ERR_SYSTEM, "libsodium could not start");
}

void random_fill(void *bytes, size_t count)
{
    randombytes_buf(bytes, count);
}

uint64_t random_id(void)
{
    uint64_t id;
    random_fill(&id, sizeof(id));
    return id | 1;
}

static void hash(uint64_t scope, const void *bytes, size_t count, uint8_t out[KEY_BYTES])
{
    const uint64_t key[2] = {scope, 0};
    crypto_generichash(out, KEY_BYTES, bytes, count, (const uint8_t *)key, sizeof(key));
}

uint64_t derive_id(uint64_t scope, const void *bytes, size_t count)
{
    uint8_t digest[KEY_BYTES];
    hash(scope, bytes, count, digest);
    uint64_t id;
    memcpy(&id, digest, sizeof(id));
    return id | 1;
}

plait_status credential_from_user(uint64_t job, credential *out)
{
    char stored[KEYFILE_BYTES];
    const char *secret = option_text(OPTION_TOKEN);
    if (*secret == '\0') {
        const plait_status status = keyfile_read(stored);
        if (status != PLAIT_OK)
            return status;
        secret = stored;
    }
    out->job = job;
    hash(job, secret, strlen(secret), out->key);
    sodium_memzero(stored, sizeof(stored));
    return PLAIT_OK;
}

void credential_prove(const credential *held, const void *transcript, size_t bytes,
                      uint8_t proof[PROOF_BYTES])
{
    crypto_auth(proof, transcript, bytes, held->key);
}

bool credential_verify(const credential *held, const void *transcript, size_t bytes,
                       const uint8_t proof[PROOF_BYTES])
{
    return crypto_auth_verify(proof, transcript, bytes, held->key) == 0;
}

typedef struct key_entry {
    list_node node;
    credential credential;
    int holders;
} key_entry;

static struct keyring {
    list held;
    /* A slower rank of a job that has ended here may still be dialling; refusing it would cut the
     * two processes off in their other jobs too. */
    credential retired[64];
    size_t retirements;
} keyring;

static void forget_in_child(void)
{
    keyring = (struct keyring){0};
}

__attribute__((constructor)) static void at_load(void)
{
    pthread_atfork(NULL, NULL, forget_in_child);
}

static key_entry *find(const credential *wanted)
{
    list_each (key_entry, entry, &keyring.held)
        if (sodium_memcmp(&entry->credential, wanted, sizeof(*wanted)) == 0)
            return entry;
    return NULL;
}

plait_status keyring_hold(const credential *held)
{
    key_entry *entry = find(held);
    if (entry == NULL) {
        entry = allocate(sizeof(*entry));
        if (entry == NULL)
            return PLAIT_ERR_NOMEM;
        entry->credential = *held;
        list_append(&keyring.held, &entry->node);
    }
    entry->holders++;
    return PLAIT_OK;
}

void keyring_revoke(const credential *held)
{
    key_entry *entry = find(held);
    if (entry != NULL)
        list_remove(&entry->node);
    free(entry);
}

void keyring_release(const credential *held)
{
    key_entry *entry = find(held);
    if (entry == NULL || --entry->holders > 0)
        return;
    keyring.retired[keyring.retirements++ % COUNT_OF(keyring.retired)] = *held;
    keyring_revoke(held);
}

const credential *keyring_match(uint64_t job, const void *transcript, size_t bytes,
                                const uint8_t proof[PROOF_BYTES], bool *known)
{
    *known = false;
    list_each (key_entry, entry, &keyring.held) {
        *known |= entry->credential.job == job;
        if (entry->credential.job == job &&
            credential_verify(&entry->credential, transcript, bytes, proof))
            return &entry->credential;
    }
    for (size_t i = 0; i < min_size(keyring.retirements, COUNT_OF(keyring.retired)); i++) {
        const credential *old = &keyring.retired[i];
        if (old->job == job && credential_verify(old, transcript, bytes, proof))
            return old;
    }
    return NULL;
}
