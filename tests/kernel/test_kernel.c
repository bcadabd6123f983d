/* Runs every check on every instruction set that this CPU has. */
#include "checks.h"
#include "kernel/kernel.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static void starts_on_the_best_set(void **state)
{
    (void)state;
    assert_string_equal(kernel_selected(), kernel_available(0));
}

static void selects_by_name(void **state)
{
    (void)state;
    for (int i = 0; kernel_available(i) != NULL; i++) {
        assert_true(kernel_select(kernel_available(i)));
        assert_string_equal(kernel_selected(), kernel_available(i));
    }
    assert_string_equal(kernel_selected(), "plain");
    assert_null(kernel_available(-1));

    assert_false(kernel_select("mmx"));
    assert_false(kernel_select(""));
    assert_string_equal(kernel_selected(), "plain");

    assert_true(kernel_select("auto"));
    assert_string_equal(kernel_selected(), kernel_available(0));
}

static void run_check(void **state)
{
    assert_true(check_passes(*state));
}

int main(void)
{
    const struct CMUnitTest selection[] = {
        cmocka_unit_test(starts_on_the_best_set),
        cmocka_unit_test(selects_by_name),
    };
    int failed = cmocka_run_group_tests(selection, NULL, NULL);

    struct CMUnitTest tests[CHECK_COUNT];
    for (int i = 0; i < CHECK_COUNT; i++)
        tests[i] = (struct CMUnitTest){
            .name = checks[i].name, .test_func = run_check, .initial_state = (void *)&checks[i]};

    const char *set;
    for (int i = 0; (set = kernel_available(i)) != NULL; i++) {
        print_message("Instruction set: %s\n", set);
        failed += !kernel_select(set);
        failed += cmocka_run_group_tests_name(set, tests, NULL, NULL);
    }
    return failed != 0;
}
