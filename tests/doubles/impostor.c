/* A libcuda.so.1 that plait must not use: too old, or with STAND_IN, one of plait's own. */
#include <plait/api.h>

PLAIT_API int cuInit(unsigned flags);

int cuInit(unsigned flags)
{
    return (int)flags;
}

#ifdef STAND_IN
PLAIT_API const char plait_stand_in = 0;
#endif
