#include "model.h"

#include "text.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>
#include <wctype.h>

enum { BATCH = 256, SAMPLE_BYTES = 240, REPORTS = 10 };
static const float LEARNING_RATE = 0.1F;

training_state state;

/* What the ranks sum in each step. */
static struct {
    float loss;
    model gradient;
} batch;

double uniform(uint64_t *random)
{
    *random = *random * 6364136223846793005U + 1442695040888963407U;
    return (double)(*random >> 11) * 0x1p-53;
}

void model_init(void)
{
    state.random = 1;
    for (int i = 0; i < WEIGHTS; i++)
        state.weights.flat[i] = (float)(uniform(&state.random) - 0.5) * 0.2F;
}

/* Gives the probability of each byte coming after `context`. */
static void predict(const unsigned char *context, float *restrict hidden, float *restrict chance)
{
    memset(chance, 0, BYTE_VALUES * sizeof(float));
    for (int h = 0; h < HIDDEN; h++) {
        hidden[h] = 0;
        for (int i = 0; i < CONTEXT; i++)
            hidden[h] += state.weights.embed[i][context[i]][h];
        if (hidden[h] > 0)
            for (int b = 0; b < BYTE_VALUES; b++)
                chance[b] += hidden[h] * state.weights.output[h][b];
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
            hidden_error += state.weights.output[h][b] * error[b];
            batch.gradient.output[h][b] += hidden[h] * error[b];
        }
        for (int i = 0; i < CONTEXT; i++)
            batch.gradient.embed[i][context[i]][h] += hidden_error;
    }
    return loss;
}

plait_status model_step(plait_comm *comm, size_t length, int64_t steps)
{
    const int rank = plait_comm_rank(comm), ranks = plait_comm_size(comm);
    uint64_t random = state.random;
    memset(&batch, 0, sizeof(batch));
    for (int i = 0; i < BATCH; i++) {
        const size_t position = (size_t)(uniform(&random) * (double)(length - CONTEXT));
        if (i % ranks == rank)
            batch.loss += learn_from(text + position);
    }
    const plait_status status =
        plait_all_reduce(comm, &batch, &batch, WEIGHTS + 1, PLAIT_F32, PLAIT_SUM, NULL);
    if (status != PLAIT_OK)
        return status;

    for (int i = 0; i < WEIGHTS; i++) { /* Adagrad */
        const float slope = batch.gradient.flat[i];
        state.squared_gradients.flat[i] += slope * slope;
        state.weights.flat[i] -= LEARNING_RATE * slope / sqrtf(state.squared_gradients.flat[i] + 1);
    }
    state.random = random;
    state.step++;
    if (rank == 0 && (state.step == 1 || state.step * REPORTS % steps < REPORTS))
        printf("step %4ld  loss %.3f bits per byte\n", (long)state.step, batch.loss / BATCH);
    return PLAIT_OK;
}

/* What a terminal could take for a command is shown as '?'. */
void model_print_sample(void)
{
    uint64_t random = state.random;
    unsigned char sample[SAMPLE_BYTES];
    memcpy(sample, text, CONTEXT);
    for (int i = CONTEXT; i < SAMPLE_BYTES; i++) {
        float hidden[HIDDEN], chance[BYTE_VALUES];
        predict(sample + i - CONTEXT, hidden, chance);
        int byte = 0;
        for (double left = uniform(&random) - chance[0]; left > 0 && byte < BYTE_VALUES - 1;)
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
