/* The libFuzzer target for plait trace. An input is a JSON list of dumps, or else one file. It
 * stands in for the command's files.c, so nothing is written to disk. */
#include "driver.h"

#include "trace/job.h"

#include <jansson.h>
#include <string.h>

#define TIMELINE "timeline"

static char *exported;
static size_t exported_bytes;

FILE *export_open(const char *path)
{
    (void)path;
    return open_memstream(&exported, &exported_bytes);
}

bool export_close(FILE *out, const char *path)
{
    REQUIRE(fclose(out) == 0);
    if (strcmp(path, TIMELINE) == 0) {
        json_t *timeline = json_loadb(exported, exported_bytes, 0, NULL);
        REQUIRE(timeline != NULL);
        json_decref(timeline);
    }
    free(exported);
    return true;
}

static void add(job *j, const char *text, size_t bytes)
{
    dump *d;
    if (dump_parse("the input", text, bytes, &d) == WAS_READ)
        job_add(j, d);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    job j = {0};
    json_t *list = json_loadb((const char *)data, size, 0, NULL);
    if (!json_is_array(list))
        add(&j, (const char *)data, size);
    for (size_t i = 0; i < json_array_size(list); i++) {
        char *text = json_dumps(json_array_get(list, i), JSON_ENCODE_ANY);
        add(&j, text, strlen(text));
        free(text);
    }
    json_decref(list);
    if (j.dump_count > 0) {
        job_merge(&j);
        job_diagnose(&j);
        REQUIRE(job_write_perfetto(&j, TIMELINE) && job_write_pickles(&j, "."));
    }
    job_free(&j);
    return 0;
}
