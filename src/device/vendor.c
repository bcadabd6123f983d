#include "device/vendor.h"

#include "base/text.h"
#include "base/util.h"
#include "device/rebind.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static bool is_stand_in(void *handle)
{
    return dlsym(handle, STAND_IN_MARK) != NULL;
}

static void *open_genuine(const char *file, int flags)
{
    void *handle = dlopen(file, RTLD_LAZY | RTLD_LOCAL | flags);
    if (handle == NULL || !is_stand_in(handle))
        return handle;
    dlclose(handle);
    return NULL;
}

/* The libraries that a vendor's brings with it must not reach a preloaded drop-in either.
 * But a sanitizer that replaces malloc ends the process at this flag, and a program may have one
 * however plait was built. */
static int own_symbols_first(void)
{
    return dlsym(RTLD_DEFAULT, "__sanitizer_get_current_allocated_bytes") == NULL ? RTLD_DEEPBIND
                                                                                  : 0;
}

typedef struct search {
    const char *file;
    int to_skip;
    char path[PATH_MAX];
} search;

static int match_name(struct dl_phdr_info *object, size_t size, void *context)
{
    (void)size;
    search *s = context;
    const char *slash = strrchr(object->dlpi_name, '/');
    if (slash == NULL || strcmp(slash + 1, s->file) != 0 || s->to_skip-- > 0)
        return 0;
    snprintf(s->path, sizeof(s->path), "%s", object->dlpi_name);
    return 1;
}

/* PyTorch loads the NCCL of its own packages by path, from a folder that no search would find. */
static void *open_already_loaded(const char *file)
{
    void *handle = NULL;
    for (int tried = 0; handle == NULL; tried++) {
        search s = {.file = file, .to_skip = tried};
        if (dl_iterate_phdr(match_name, &s) == 0) /* which must not open anything itself */
            return NULL;
        handle = open_genuine(s.path, RTLD_NOLOAD);
    }
    return handle;
}

static void *open_on_search_path(const char *file)
{
    void *program = dlopen(NULL, RTLD_LAZY), *handle = NULL;
    Dl_serinfo size;
    Dl_serinfo *folders =
        dlinfo(program, RTLD_DI_SERINFOSIZE, &size) == 0 ? allocate(size.dls_size) : NULL;
    if (folders == NULL)
        return NULL;
    *folders = size;
    const unsigned count = dlinfo(program, RTLD_DI_SERINFO, folders) == 0 ? folders->dls_cnt : 0;
    const Dl_serpath *folder = folders->dls_serpath;
    for (unsigned i = 0; i < count && handle == NULL; i++) {
        char path[PATH_MAX];
        snprintf(path, sizeof(path), "%s/%s", folder[i].dls_name, file);
        handle = open_genuine(path, own_symbols_first());
    }
    free(folders);
    return handle;
}

/* A stand-in answers to the library's name, so the real one can only be opened by its path. */
static void *open_behind(void *stand_in, const char *file)
{
    void *handle = open_already_loaded(file);
    if (handle == NULL)
        handle = open_on_search_path(file);
    if (handle == NULL || rebind_past(handle, stand_in))
        return handle;
    dlclose(handle);
    return NULL;
}

static void *open_file(const char *file, char *reasons, size_t capacity)
{
    const char *separator = *reasons != '\0' ? ", and " : "";
    void *handle = dlopen(file, RTLD_LAZY | RTLD_LOCAL);
    if (handle == NULL) {
        text_append(reasons, capacity, "%s%s", separator, dlerror());
    } else if (is_stand_in(handle)) {
        void *stand_in = handle;
        handle = open_behind(stand_in, file);
        dlclose(stand_in);
        text_append(reasons, capacity, "%sthe only %s is plait's own stand-in", separator, file);
    }
    return handle;
}

static plait_status resolve(const vendor_library *library, const char *file, void *handle)
{
    for (const vendor_symbol *symbol = library->symbols; symbol->name != NULL; symbol++) {
        void *address = dlsym(handle, symbol->name);
        if (address == NULL && !symbol->is_optional)
            return fail(PLAIT_ERR_UNSUPPORTED,
                        "%s is unavailable, because %s lacks %s; install a newer release",
                        library->title, file, symbol->name);
        memcpy(symbol->pointer, &address, sizeof(address));
    }
    return PLAIT_OK;
}

/* A file that lacks a call does not end the search, but is the best reason if nothing serves. */
static plait_status load(const vendor_library *library)
{
    char reasons[ERROR_TEXT_BYTES / 2] = "";
    failure too_old = {0};
    for (const char *const *file = library->files; *file != NULL; file++) {
        void *handle = open_file(*file, reasons, sizeof(reasons));
        if (handle == NULL)
            continue;
        const plait_status status = resolve(library, *file, handle);
        if (status == PLAIT_OK)
            return PLAIT_OK;
        failure_keep(&too_old, status);
        dlclose(handle);
    }
    if (too_old.status != PLAIT_OK)
        return failure_raise(&too_old);
    return fail(PLAIT_ERR_UNSUPPORTED, "%s is unavailable, because %s; %s", library->title, reasons,
                library->remedy);
}

plait_status vendor_load(vendor_library *library)
{
    if (library->is_loaded)
        return PLAIT_OK;
    pthread_mutex_lock(&lock);
    if (!library->is_loaded && library->reason.status == PLAIT_OK) {
        failure_keep(&library->reason, load(library));
        library->is_loaded = library->reason.status == PLAIT_OK;
    }
    const plait_status status = failure_raise(&library->reason);
    pthread_mutex_unlock(&lock);
    return status;
}

bool vendor_is_resident(const vendor_library *library)
{
    for (const char *const *file = library->files; *file != NULL; file++) {
        void *handle = open_genuine(*file, RTLD_NOLOAD);
        if (handle != NULL) {
            dlclose(handle);
            return true;
        }
    }
    return false;
}

void vendor_forget(vendor_library *library)
{
    pthread_mutex_lock(&lock);
    library->is_loaded = false;
    library->reason.status = PLAIT_OK;
    pthread_mutex_unlock(&lock);
}

static void unlock_in_child(void)
{
    lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
}

__attribute__((constructor)) static void at_load(void)
{
    pthread_atfork(NULL, NULL, unlock_in_child);
}
