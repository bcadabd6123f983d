/* What can be asked about a device. */
#include "base/text.h"
#include "device/backend.h"

#include <sodium.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

void device_derive_id(plait_device *device, int64_t chip)
{
    char text[256] = "";
    if (!text_read_file("/proc/sys/kernel/random/boot_id", text, sizeof(text)))
        gethostname(text, sizeof(text) / 2);
    text_append(text, sizeof(text), " %d %lld", device->kind, (long long)chip);
    crypto_generichash(device->id, sizeof(device->id), (unsigned char *)text, strlen(text), NULL,
                       0);
}

const char *plait_device_kind_name(plait_device_kind kind)
{
    return (unsigned)kind < DEVICE_KINDS ? backends[kind]->name : "unknown kind";
}

plait_device_kind plait_device_kind_of(const plait_device *device)
{
    return device != NULL ? device->kind : PLAIT_DEVICE_HOST;
}

int plait_device_index(const plait_device *device)
{
    return device != NULL ? device->index : 0;
}

const char *plait_device_name(const plait_device *device)
{
    return device != NULL ? device->name : "host:0";
}

const char *plait_device_model(const plait_device *device)
{
    plait_device *host = NULL;
    if (device == NULL && device_resolve(&host) != PLAIT_OK)
        return "";
    return (device != NULL ? device : host)->model;
}

static plait_status check_health(plait_device *device)
{
    const plait_status status = ON_DEVICE(device, health, device);
    return status == PLAIT_OK
               ? status
               : fail(status, "%s is not usable: %s", device->name, plait_last_error());
}

plait_status plait_device_check(plait_device *device)
{
    const plait_status status = device_resolve(&device);
    return api_result(__func__, status == PLAIT_OK ? check_health(device) : status);
}

plait_status plait_device_verify(plait_device_kind kind, const int *indices, int count)
{
    if (count < 0)
        return api_result(__func__, fail(PLAIT_ERR_ARG, "`count` is %d; pass 0 or more", count));
    plait_status status = indices == NULL && count > 0 ? fail_null("indices") : PLAIT_OK;
    for (int i = 0; i < count && status == PLAIT_OK; i++) {
        plait_device *device;
        status = plait_device_get(kind, indices[i], &device);
        if (status == PLAIT_OK)
            status = check_health(device);
    }
    return api_result(__func__, status);
}

plait_status plait_device_property(plait_device *device, plait_property property, int64_t *out)
{
    plait_status status = out == NULL ? fail_null("out") : device_resolve(&device);
    if (status == PLAIT_OK && (unsigned)property > PLAIT_PROPERTY_POD_DEVICE)
        status = fail(PLAIT_ERR_ARG, "%d is not a property; use a plait_property", (int)property);
    if (status == PLAIT_OK)
        status = ON_DEVICE(device, property, device, property, out);
    return api_result(__func__, status);
}

plait_status plait_device_attribute(plait_device *device, int attribute, int64_t *out)
{
    plait_status status = out == NULL ? fail_null("out") : device_resolve(&device);
    if (status == PLAIT_OK)
        status = device->backend->attribute == NULL
                     ? fail_unable(device, "report a vendor's attributes; ask for a property")
                     : ON_DEVICE(device, attribute, device, attribute, out);
    return api_result(__func__, status);
}

plait_status plait_device_control(plait_device *device, uint32_t type, uintptr_t *arguments,
                                  uint32_t count)
{
    plait_status status =
        arguments == NULL && count > 0 ? fail_null("arguments") : device_resolve(&device);
    if (status == PLAIT_OK)
        status = device->backend->control == NULL
                     ? fail_unable(device, "take control calls; only Ascend has them")
                     : ON_DEVICE(device, control, type, arguments, count);
    return api_result(__func__, status);
}

void devices_describe(plait_fact_visitor *visit, void *context)
{
    for (plait_device_kind kind = 0; kind < DEVICE_KINDS; kind++) {
        char text[ERROR_TEXT_BYTES];
        int count;
        if (plait_device_count(kind, &count) == PLAIT_OK) {
            snprintf(text, sizeof(text), "available, with %d device%s", count,
                     count == 1 ? "" : "s");
        } else {
            const char *error = plait_last_error(), *reason = strstr(error, "unavailable, because");
            snprintf(text, sizeof(text), "%s%s", reason != NULL ? "" : "unavailable, because ",
                     reason != NULL ? reason : strchr(error, ' ') + 1);
        }
        visit(&(plait_fact){"devices", backends[kind]->name, text, backends[kind]->help}, context);

        plait_device *device;
        for (int i = 0; i < count && plait_device_get(kind, i, &device) == PLAIT_OK; i++)
            visit(&(plait_fact){"devices", device->name, device->model, ""}, context);
    }
}
