/* Where dumps come from: files, folders and running processes. And files that the command writes.
 */
#include "trace/job.h"

#include "args.h"

#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <plait/plait.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static reading add_text(job *j, const char *origin, const char *text, size_t bytes)
{
    dump *d = NULL;
    const reading result = dump_parse(origin, text, bytes, &d);
    if (result == WAS_READ)
        job_add(j, d);
    return result;
}

static reading read_file(job *j, const char *path)
{
    struct stat facts;
    const bool exists = stat(path, &facts) == 0;
    if (exists && !S_ISREG(facts.st_mode)) {
        complain("%s is not a plait dump: it is not a regular file", path);
        return IS_FOREIGN;
    }
    FILE *file = exists ? fopen(path, "rb") : NULL;
    if (file == NULL) {
        complain("cannot read %s: %s", path, strerror(errno));
        return IS_DAMAGED;
    }
    char *text = allocate(facts.st_size, 1);
    const reading result = add_text(j, path, text, fread(text, 1, facts.st_size, file));
    free(text);
    fclose(file);
    return result;
}

/* Hidden files are left out, since macOS puts one beside each file that it copies. */
static int could_be_dump(const struct dirent *item)
{
    const char *extension = strrchr(item->d_name, '.');
    return item->d_name[0] != '.' && extension != NULL && strcmp(extension, ".json") == 0;
}

void job_read_path(job *j, const char *path)
{
    struct dirent **items;
    const int count = scandir(path, &items, could_be_dump, versionsort);
    if (count < 0 && errno != ENOTDIR) {
        complain("cannot read %s: %s", path, strerror(errno));
        j->unreadable++;
    } else if (count < 0) {
        j->unreadable += read_file(j, path) != WAS_READ;
    } else {
        for (int i = 0; i < count; i++) {
            char inner[PATH_MAX];
            snprintf(inner, sizeof(inner), "%s/%s", path, items[i]->d_name);
            j->unreadable += read_file(j, inner) == IS_DAMAGED; /* a folder may hold other things */
            free(items[i]);
        }
        free(items);
    }
}

typedef struct request {
    job *job;
    const char *folder;
} request;

static plait_status take_answer(const plait_trace *answer, void *context)
{
    const request *r = context;
    char text[PATH_MAX];
    snprintf(text, sizeof(text), "the dump of process %d", answer->pid);
    r->job->unreadable += add_text(r->job, text, answer->json, answer->bytes) != WAS_READ;
    if (r->folder == NULL)
        return PLAIT_OK;
    snprintf(text, sizeof(text), "%s/", r->folder);
    if (plait_trace_write_file(answer, text) != PLAIT_OK) {
        complain("%s", plait_last_error());
        r->job->unreadable++;
    }
    return PLAIT_OK;
}

void job_request(job *j, int pid, const char *folder)
{
    if (plait_trace_request(pid, take_answer, &(request){j, folder}) == PLAIT_OK)
        return;
    complain("%s", plait_last_error());
    j->unreadable++;
}

FILE *export_open(const char *path)
{
    FILE *out = fopen(path, "wb");
    if (out == NULL)
        complain("cannot write %s: %s", path, strerror(errno));
    return out;
}

bool export_close(FILE *out, const char *path)
{
    const bool failed = ferror(out);
    if (fclose(out) == 0 && !failed)
        return true;
    complain("cannot write %s: %s", path, strerror(errno));
    return false;
}
