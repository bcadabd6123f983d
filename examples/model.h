/* A small language model, which predicts each byte of `text` from the few before it.
 *
 * Every rank holds all of the weights and works out the gradient for its share of a batch. One
 * all-reduce sums the shares, so every rank takes the same step and the weights never drift apart.
 */
#ifndef EXAMPLES_MODEL_H
#define EXAMPLES_MODEL_H

#include <plait/plait.h>

enum { BYTE_VALUES = 256, CONTEXT = 6, HIDDEN = 64, DEFAULT_STEPS = 600 };
enum { WEIGHTS = (CONTEXT + 1) * BYTE_VALUES * HIDDEN };

typedef union model {
    struct {
        float embed[CONTEXT][BYTE_VALUES][HIDDEN]; /* summed over the context, then a ReLU */
        float output[HIDDEN][BYTE_VALUES];         /* then a softmax */
    };
    float flat[WEIGHTS];
} model;

/* All that the next step depends on. It is the same on every rank. */
typedef struct training_state {
    int64_t step; /* how many have been taken */
    uint64_t random;
    model weights, squared_gradients;
} training_state;

extern training_state state;

/* From 0 to below 1. Advances `random`. */
double uniform(uint64_t *random);

void model_init(void);

/* Takes the next of `steps` steps on the first `length` bytes of `text`, and now and then prints
 * the loss. A failure leaves `state` as it was. */
plait_status model_step(plait_comm *comm, size_t length, int64_t steps);

/* Prints how the model continues the start of the text. */
void model_print_sample(void);

#endif
