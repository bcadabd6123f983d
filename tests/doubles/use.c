#include "doubles/use.h"

#include "support/check.h"

#include <dlfcn.h>

void *use_double(const char *file)
{
    void *handle = dlopen(text("%s/%s", DOUBLES_FOLDER, file), RTLD_NOW);
    if (handle == NULL)
        FAIL("cannot load the double: %s", dlerror());
    return handle;
}
