#include "comm/invitation.h"

#include "base/error.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <sodium.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define MARK "plait-invitation-1:"

plait_status invitation_write(const char *path, const plait_unique_id *id)
{
    char hex[2 * sizeof(*id) + 1];
    sodium_bin2hex(hex, sizeof(hex), id->bytes, sizeof(*id));
    /* No draft to rename, which a killed writer would leave behind. If the file is back already,
     * a host that shares it is writing the same line. */
    const int fd = unlink(path) == 0 || errno == ENOENT
                       ? open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600)
                       : -1;
    if (fd < 0 && errno == EEXIST)
        return PLAIT_OK;
    const bool written = fd >= 0 && dprintf(fd, MARK "%s\n", hex) > 0;
    if (fd >= 0 && close(fd) == 0 && written)
        return PLAIT_OK;
    return fail_errno("cannot write PLAIT_JOIN_FILE, %s", path);
}

plait_status invitation_read(const char *path, plait_unique_id *out, bool *found)
{
    char text[1024] = "";
    if (!text_read_file(path, text, sizeof(text)) && errno != ENOENT)
        return fail_errno("cannot read PLAIT_JOIN_FILE, %s", path);
    text_trim(text);
    *found = *text != '\0';
    size_t bytes = 0;
    if (!*found || (strncmp(text, MARK, strlen(MARK)) == 0 &&
                    sodium_hex2bin(out->bytes, sizeof(*out), text + strlen(MARK),
                                   strlen(text + strlen(MARK)), NULL, &bytes, NULL) == 0 &&
                    bytes == sizeof(*out)))
        return PLAIT_OK;
    return fail(PLAIT_ERR_ARG,
                "%s holds no invitation that this plait can read; set PLAIT_JOIN_FILE to the path "
                "that the group's members have",
                path);
}
