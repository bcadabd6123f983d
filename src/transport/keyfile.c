#include "transport/keyfile.h"

#include "base/text.h"
#include "base/util.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sodium.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define MARK "plait-key-1:" /* the format's version; part of the secret like the rest */

enum { RANDOM_BYTES = 32, MIN_SECRET_BYTES = 16 };

/* Many ranks may race here, so the file appears whole or not at all, and the first one stays. */
static bool create(const char *folder, const char *path)
{
    uint8_t random[RANDOM_BYTES];
    char hex[2 * RANDOM_BYTES + 1], draft[PATH_MAX + 16];
    randombytes_buf(random, sizeof(random));
    sodium_bin2hex(hex, sizeof(hex), random, sizeof(random));
    snprintf(draft, sizeof(draft), "%s.XXXXXX", path);

    if (mkdir(folder, 0700) != 0 && errno != EEXIST)
        return false;
    const int fd = mkostemp(draft, O_CLOEXEC);
    if (fd < 0)
        return false;
    const bool made = dprintf(fd, MARK "%s\n", hex) > 0 && fsync(fd) == 0 &&
                      (link(draft, path) == 0 || errno == EEXIST);
    const int code = errno;
    close(fd);
    unlink(draft);
    errno = code;
    return made;
}

static plait_status load(char secret[KEYFILE_BYTES])
{
    const char *home = getenv("HOME");
    char folder[PATH_MAX - 8], path[PATH_MAX];
    if (home == NULL || *home == '\0')
        return fail(PLAIT_ERR_AUTH, "HOME is not set, so there is no key file");
    snprintf(folder, sizeof(folder), "%s/.plait", home);
    snprintf(path, sizeof(path), "%s/key", folder);

    struct stat file;
    if (stat(path, &file) != 0 && !(create(folder, path) && stat(path, &file) == 0))
        return fail_errno("cannot create the key file %s", path);
    if (!S_ISREG(file.st_mode) || (file.st_mode & (S_IRWXG | S_IRWXO)) != 0)
        return fail(PLAIT_ERR_AUTH, "%s must be a file that only its owner can use: chmod 600 it",
                    path);
    if (!text_read_file(path, secret, KEYFILE_BYTES))
        return fail_errno("cannot read the key file %s", path);

    const bool whole = strlen(secret) == (size_t)file.st_size;
    text_trim(secret);
    if (!whole || strlen(secret) < MIN_SECRET_BYTES)
        return fail(PLAIT_ERR_AUTH,
                    "%s must hold %d to %d bytes of UTF-8 text: delete it to get a new key", path,
                    MIN_SECRET_BYTES, KEYFILE_BYTES - 1);
    return PLAIT_OK;
}

plait_status keyfile_read(char secret[KEYFILE_BYTES])
{
    const plait_status status = load(secret);
    if (status == PLAIT_OK)
        return status;
    return fail(status, "%s; or set PLAIT_TOKEN to one secret on every rank", plait_last_error());
}
