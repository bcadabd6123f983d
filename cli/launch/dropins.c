#include "dropins.h"

#include "args.h"
#include "environment.h"

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <plait/plait.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* They lie beside the library in the build tree, in an installation and in the wheel. */
static bool find_folder(char folder[PATH_MAX])
{
    Dl_info library;
    if (dladdr(plait_version(), &library) == 0 || realpath(library.dli_fname, folder) == NULL) {
        complain("cannot tell where libplait is, and so where its drop-ins are");
        return false;
    }
    *strrchr(folder, '/') = '\0';
    if (strpbrk(folder, ":;") == NULL)
        return true;
    complain("the loader cannot be given '%s'; install plait in a path with no ':' or ';'", folder);
    return false;
}

static bool set(const char *name, const char *value)
{
    const bool is_set = value != NULL && setenv(name, value, 1) == 0;
    if (!is_set)
        complain("cannot set %s: %s", name, strerror(errno));
    return is_set;
}

static bool extend(const char *name, const char *item, bool in_front)
{
    if (!environment_has(name))
        return set(name, item);
    const char *old = getenv(name);
    char *joined = NULL;
    if (asprintf(&joined, "%s:%s", in_front ? item : old, in_front ? old : item) < 0)
        joined = NULL;
    const bool is_set = set(name, joined);
    free(joined);
    return is_set;
}

/* A library that is preloaded also answers to its name, wherever a program has been told to look.
 * `variable`, unless NULL, is set to its path. */
static bool preload(const char *libraries, const char *subfolder, const char *file,
                    const char *variable)
{
    char folder[PATH_MAX + 16], path[sizeof(folder) + 32];
    snprintf(folder, sizeof(folder), "%s/%s", libraries, subfolder);
    snprintf(path, sizeof(path), "%s/%s", folder, file);
    if (access(path, R_OK) != 0) {
        complain("cannot read '%s': %s; build or install all of plait", path, strerror(errno));
        return false;
    }
    if (variable != NULL && !set(variable, path))
        return false;
    if (strchr(path, ' ') == NULL) /* last, since a sanitizer's runtime must stay first */
        return extend("LD_PRELOAD", path, false);
    /* LD_PRELOAD is split at blanks too, but the search path is not. */
    return extend("LD_LIBRARY_PATH", folder, true) && extend("LD_PRELOAD", file, false);
}

bool dropins_prepare(const dropin_choice *choice)
{
    char count[16];
    snprintf(count, sizeof(count), "%d", choice->host_devices);
    const bool stands_in = choice->host_devices > 0;
    if ((stands_in && !set("PLAIT_HOST_DEVICES", count)) ||
        (choice->proxy && !set("PLAIT_PROXY", "1")))
        return false;
    if (!choice->nccl && !choice->hccl)
        return true;

    char libraries[PATH_MAX];
    bool ready = find_folder(libraries);
    if (ready && choice->nccl)
        ready = preload(libraries, "plait", "libnccl.so.2", "VLLM_NCCL_SO_PATH") &&
                (!stands_in || preload(libraries, "plait/host", "libcudart.so.13", NULL));
    if (ready && choice->hccl)
        ready = preload(libraries, "plait", "libhccl.so", NULL) &&
                (!stands_in || preload(libraries, "plait/host", "libascendcl.so", NULL));
    return ready;
}
