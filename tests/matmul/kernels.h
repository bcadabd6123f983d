/* Checks of the arithmetic, which need no communicator. They run on the instruction set in use. */
#ifndef TESTS_MATMUL_KERNELS_H
#define TESTS_MATMUL_KERNELS_H

void check_every_mode(void);
void check_every_code(void);
void check_rounding(void);
void check_integers_are_exact(void);
void check_extreme_scales(void);
void check_rows_are_independent(void);
void check_callers_modes_do_not_matter(void);

#endif
