/* Loads a vendor's library at run time, from a table of the calls that we make:
 *
 *     #define FOO_CALLS(REQUIRED, OPTIONAL) REQUIRED(int, fooInit, (unsigned flags)) ...
 *     static struct { FOO_CALLS(VENDOR_POINTER, VENDOR_POINTER) } foo;
 *     #define VENDOR_TABLE foo
 *     static const vendor_symbol symbols[] = {FOO_CALLS(VENDOR_REQUIRED, VENDOR_OPTIONAL){0}};
 */
#ifndef DEVICE_VENDOR_H
#define DEVICE_VENDOR_H

#include "base/error.h"

#include <stdatomic.h>

/* plait's own imitations of vendors' libraries export this symbol, and are passed over. */
#define STAND_IN_MARK "plait_stand_in"

typedef struct vendor_symbol {
    const char *name;
    void *pointer;    /* the function pointer to set */
    bool is_optional; /* it stays NULL if the library lacks it */
} vendor_symbol;

/* NOLINTBEGIN(bugprone-macro-parentheses): these form declarations. */
#define VENDOR_POINTER(result, name, parameters) result(*name) parameters;
#define VENDOR_REQUIRED(result, name, parameters) {#name, &VENDOR_TABLE.name, false},
#define VENDOR_OPTIONAL(result, name, parameters) {#name, &VENDOR_TABLE.name, true},
#define VENDOR_CONSTANT(name, value) name = (value),

/* For a file that includes the vendor's header before our table. A name that the header turns into
 * another, such as its _v2, is an older ABI. That still works, so only a strict build objects. */
#define VENDOR_CHECK_CALL(result, name, parameters)                                                \
    _Static_assert(sizeof(#name) == sizeof(VENDOR_TEXT(name))                                      \
                       ? __builtin_types_compatible_p(__typeof__(name), result parameters)         \
                       : !VENDOR_CHECK_IS_STRICT,                                                  \
                   #name " has another type or a newer version in the vendor's header");
#define VENDOR_CHECK_NOTHING(result, name, parameters)
#define VENDOR_CHECK_CONSTANT(name, value)                                                         \
    _Static_assert((name) == (value), #name " has another value in the vendor's header");
#define VENDOR_TEXT(name) #name
/* NOLINTEND(bugprone-macro-parentheses) */

typedef struct vendor_library {
    const char *title;            /* such as "CUDA" */
    const char *files[4];         /* names or paths, tried in order; ends with NULL */
    const char *remedy;           /* for when none can be loaded */
    const vendor_symbol *symbols; /* ends with a NULL name */

    atomic_bool is_loaded; /* stored after the pointers */
    failure reason;
} vendor_library;

/* PLAIT_ERR_UNSUPPORTED says "TITLE is unavailable, because ...". Later calls repeat the outcome,
 * and cost one load after a success. */
plait_status vendor_load(vendor_library *library);

/* Whether the process has loaded the library by itself. */
bool vendor_is_resident(const vendor_library *library);

/* Has the next vendor_load try again. The code stays mapped: a driver's threads may be in it. */
void vendor_forget(vendor_library *library);

#endif
