#include "comm/unique_id.h"

#include "base/options.h"
#include "comm/comm.h"
#include "comm/meeting.h"

#include <string.h>
#include <unistd.h>

static const sealed_kind id_kind = {"pl", sizeof(meeting_id), "id", "a unique id",
                                    "plait_unique_id_create"};

plait_status id_open(const plait_unique_id *sealed, meeting_id *out)
{
    return seal_open(&id_kind, sealed, out);
}

plait_status id_create(meeting_id *out)
{
    *out = (meeting_id){.venue = AT_MAKER, .unix_name = self.card.id};
    memcpy(out->addresses, self.card.addresses, sizeof(out->addresses));
    random_fill(&out->credential, sizeof(out->credential));
    control_lock();
    const plait_status status = meeting_host(out);
    control_unlock();
    return status;
}

/* The host is no part of the job's id, since each machine may know it by another name. */
plait_status id_for_address(const char *text, const char *job, meeting_id *out)
{
    *out = (meeting_id){0};
    bool named;
    const plait_status status = address_resolve(text, out->addresses, &named);
    if (status != PLAIT_OK)
        return status;
    out->venue = named ? AT_ROOT_ANYWHERE : AT_ROOT;
    return credential_from_user(derive_id(out->addresses[0].port, job, strlen(job)),
                                &out->credential);
}

plait_status id_for_local_job(const char *identity, meeting_id *out)
{
    *out = (meeting_id){.venue = AT_ROOT};
    out->unix_name = derive_id(getuid(), identity, strlen(identity));
    return credential_from_user(out->unix_name, &out->credential);
}

plait_status plait_unique_id_create(plait_unique_id *out)
{
    meeting_id id;
    plait_status status = out == NULL ? fail_null("out") : comm_prepare_process();
    if (status == PLAIT_OK && (status = id_create(&id)) == PLAIT_OK)
        seal_close(&id_kind, &id, out);
    return api_result(__func__, status);
}

plait_status plait_unique_id_from_address(const char *root, plait_unique_id *out)
{
    meeting_id id;
    plait_status status = root == NULL  ? fail_null("root")
                          : out == NULL ? fail_null("out")
                                        : comm_prepare_process();
    if (status == PLAIT_OK &&
        (status = id_for_address(root, option_text(OPTION_JOB_ID), &id)) == PLAIT_OK)
        seal_close(&id_kind, &id, out);
    return api_result(__func__, status);
}
