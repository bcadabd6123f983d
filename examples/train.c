/* Data-parallel training of a small language model: plait run -n 2 ./train FILE [STEPS]
 *
 * The model predicts each byte from the few before it. Every rank holds all of the weights and
 * works out the gradient for its share of a batch. One all-reduce sums the shares, so every rank
 * takes the same step and the weights never drift apart. */
#include <errno.h>
#include <locale.h>
#include <math.h>
#include <plait/plait.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>
#include <wctype.h>

enum { BYTE_VALUES = 256, CONTEXT = 6, HIDDEN = 64, BATCH = 256, DEFAULT_STEPS = 600 };
enum { MIN_TEXT = 32, MAX_TEXT = 16 << 20, SAMPLE_BYTES = 240, REPORTS = 10 };
enum { WEIGHTS = (CONTEXT + 1) * BYTE_VALUES * HIDDEN };
static const float LEARNING_RATE = 0.1F;

typedef union model {
    struct {
        float embed[CONTEXT][BYTE_VALUES][HIDDEN]; /* summed over the context, then a ReLU */
        float output[HIDDEN][BYTE_VALUES];         /* then a softmax */
    };
    float flat[WEIGHTS];
} model;

static model weights, gradient, squared_gradients;
static unsigned char text[MAX_TEXT];

static void check(plait_status status)
{
    if (status != PLAIT_OK) {
        fprintf(stderr, "train: %s\n", plait_last_error());
        exit(EXIT_FAILURE);
    }
}

/* From 0 to below 1. All ranks draw the same sequence. */
static double uniform(void)
{
    static uint64_t state = 1;
    state = state * 6364136223846793005U + 1442695040888963407U;
    return (double)(state >> 11) * 0x1p-53;
}

static size_t refuse(const char *path, const char *why)
{
    fprintf(stderr, "train: cannot learn from '%s': %s\n", path, why);
    return 0;
}

/* Fills `text`, without a byte-order mark and with plain newlines. Returns its length, or 0. */
static size_t read_text(const char *path)
{
    FILE *file = strcmp(path, "-") == 0 ? stdin : fopen(path, "rb");
    if (file == NULL)
        return refuse(path, strerror(errno));
    const size_t bytes = fread(text, 1, MAX_TEXT, file);
    const int error = ferror(file) ? errno : 0;
    const bool has_more = bytes == MAX_TEXT && getc(file) != EOF;
    fclose(file);
    if (error != 0)
        return refuse(path, error == EISDIR ? "it is a directory; name a file" : strerror(error));
    if (memcmp(text, "\xff\xfe", 2) == 0 || memcmp(text, "\xfe\xff", 2) == 0)
        return refuse(path, "it is UTF-16; convert it with 'iconv -f UTF-16 -t UTF-8'");
    if (memchr(text, '\0', bytes) != NULL)
        return refuse(path, "it has NUL bytes, so it is binary or UTF-16; name a UTF-8 text file");
    if (has_more)
        printf("using only the first %d MiB of %s\n", MAX_TEXT >> 20, path);

    size_t length = 0;
    for (size_t i = memcmp(text, "\xef\xbb\xbf", 3) == 0 ? 3 : 0; i < bytes; i++)
        if (text[i] != '\r' || i + 1 == bytes || text[i + 1] != '\n')
            text[length++] = text[i] == '\r' ? '\n' : text[i];
    if (length < MIN_TEXT)
        return refuse(path, length == 0 ? "it is empty" : "it is too short; give 32 bytes or more");
    return length;
}

/* Gives the probability of each byte coming after `context`. */
static void predict(const unsigned char *context, float *restrict hidden, float *restrict chance)
{
    memset(chance, 0, BYTE_VALUES * sizeof(float));
    for (int h = 0; h < HIDDEN; h++) {
        hidden[h] = 0;
        for (int i = 0; i < CONTEXT; i++)
            hidden[h] += weights.embed[i][context[i]][h];
        if (hidden[h] > 0)
            for (int b = 0; b < BYTE_VALUES; b++)
                chance[b] += hidden[h] * weights.output[h][b];
    }
    float largest = chance[0], total = 0;
    for (int b = 0; b < BYTE_VALUES; b++)
        largest = chance[b] > largest ? chance[b] : largest;
    for (int b = 0; b < BYTE_VALUES; b++) {
        /* The floor keeps clear of subnormal numbers, which are slow. */
        chance[b] = expf(chance[b] - largest) + 1e-12F;
        total += chance[b];
    }
    for (int b = 0; b < BYTE_VALUES; b++)
        chance[b] /= total;
}

/* Adds the gradient for the byte after `context`, and returns the loss in bits. */
static float learn_from(const unsigned char *context)
{
    float hidden[HIDDEN], error[BYTE_VALUES];
    predict(context, hidden, error);
    const float loss = -log2f(error[context[CONTEXT]]);
    error[context[CONTEXT]] -= 1;

    for (int h = 0; h < HIDDEN; h++) {
        if (hidden[h] <= 0)
            continue;
        float hidden_error = 0;
        for (int b = 0; b < BYTE_VALUES; b++) {
            hidden_error += weights.output[h][b] * error[b];
            gradient.output[h][b] += hidden[h] * error[b];
        }
        for (int i = 0; i < CONTEXT; i++)
            gradient.embed[i][context[i]][h] += hidden_error;
    }
    return loss;
}

static void train(plait_comm *comm, size_t length, long steps)
{
    const int rank = plait_comm_rank(comm), ranks = plait_comm_size(comm);
    for (int i = 0; i < WEIGHTS; i++)
        weights.flat[i] = (float)(uniform() - 0.5) * 0.2F;

    for (long step = 1; step <= steps; step++) {
        memset(&gradient, 0, sizeof(gradient));
        float loss = 0;
        for (int i = 0; i < BATCH; i++) {
            const size_t position = (size_t)(uniform() * (double)(length - CONTEXT));
            if (i % ranks == rank)
                loss += learn_from(text + position);
        }
        check(plait_all_reduce(comm, &gradient, &gradient, WEIGHTS, PLAIT_F32, PLAIT_SUM, NULL));

        for (int i = 0; i < WEIGHTS; i++) { /* Adagrad */
            const float slope = gradient.flat[i];
            squared_gradients.flat[i] += slope * slope;
            weights.flat[i] -= LEARNING_RATE * slope / sqrtf(squared_gradients.flat[i] + 1);
        }
        if (step == 1 || step * REPORTS % steps < REPORTS) {
            check(plait_reduce(comm, &loss, &loss, 1, PLAIT_F32, PLAIT_SUM, 0, NULL));
            if (rank == 0)
                printf("step %4ld  loss %.3f bits per byte\n", step, loss / BATCH);
        }
    }
}

/* Continues the start of the text. What a terminal could take for a command is shown as '?'. */
static void print_sample(void)
{
    unsigned char sample[SAMPLE_BYTES];
    memcpy(sample, text, CONTEXT);
    for (int i = CONTEXT; i < SAMPLE_BYTES; i++) {
        float hidden[HIDDEN], chance[BYTE_VALUES];
        predict(sample + i - CONTEXT, hidden, chance);
        int byte = 0;
        for (double left = uniform() - chance[0]; left > 0 && byte < BYTE_VALUES - 1;)
            left -= chance[++byte];
        sample[i] = (unsigned char)byte;
    }
    fputs("sample: ", stdout);
    for (size_t i = 0; i < SAMPLE_BYTES;) {
        const char *next = (const char *)sample + i;
        wchar_t letter = 0;
        const size_t bytes = mbrtowc(&letter, next, SAMPLE_BYTES - i, &(mbstate_t){0});
        const bool safe = bytes <= MB_CUR_MAX && iswprint((wint_t)letter);
        printf("%.*s", safe ? (int)bytes : 1, safe ? next : iswspace((wint_t)letter) ? " " : "?");
        i += safe ? bytes : 1;
    }
    putchar('\n');
}

/* Compares every rank's weights with rank 0's, bit for bit. */
static int count_differing_ranks(plait_comm *comm)
{
    static unsigned char first[sizeof(model)];
    check(plait_broadcast(comm, &weights, first, sizeof(model), PLAIT_U8, 0, NULL));
    int32_t differing = memcmp(first, (const unsigned char *)&weights, sizeof(model)) != 0;
    check(plait_all_reduce(comm, &differing, &differing, 1, PLAIT_I32, PLAIT_SUM, NULL));
    return differing;
}

int main(int argc, char **argv)
{
    char *rest = "";
    const long steps = argc == 3 ? strtol(argv[2], &rest, 10) : DEFAULT_STEPS;
    if (argc < 2 || argc > 3 || strcmp(argv[1], "--help") == 0 || *rest != '\0' || steps < 1 ||
        steps > INT32_MAX) {
        fprintf(stderr, "usage: plait run -n RANKS %s FILE [STEPS]  (- reads stdin)\n", argv[0]);
        return 2;
    }
    setlocale(LC_CTYPE, "");
    setvbuf(stdout, NULL, _IOLBF, 0);

    plait_comm *comm;
    check(plait_comm_init_env(NULL, &comm));
    const int rank = plait_comm_rank(comm), ranks = plait_comm_size(comm);

    /* Only rank 0 reads, so the text may come from a pipe, or exist on one host only. */
    uint64_t length = rank == 0 ? read_text(argv[1]) : 0;
    check(plait_broadcast(comm, &length, &length, 1, PLAIT_U64, 0, NULL));
    if (length == 0) {
        check(plait_comm_destroy(comm));
        return EXIT_FAILURE;
    }
    check(plait_broadcast(comm, text, text, length, PLAIT_U8, 0, NULL));
    if (rank == 0)
        printf("training %d weights on %zu bytes, with %d rank%s\n", WEIGHTS, (size_t)length, ranks,
               ranks > 1 ? "s" : "");

    train(comm, length, steps);
    const int differing = count_differing_ranks(comm);
    if (rank == 0) {
        print_sample();
        if (differing == 0)
            puts("all ranks have identical weights");
        else
            fprintf(stderr, "train: the weights of %d ranks differ from rank 0's\n", differing);
    }
    check(plait_comm_destroy(comm));
    return differing == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
