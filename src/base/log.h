/* Lines on standard error. Failures are returned, not logged, so a healthy job writes nothing. */
#ifndef BASE_LOG_H
#define BASE_LOG_H

#include "base/error.h"

/* In the order of PLAIT_LOG's choices. */
typedef enum log_level { LOG_OFF, LOG_WARN, LOG_INFO, LOG_DEBUG } log_level;

extern _Atomic log_level log_threshold;

PRINTF_LIKE(1) __attribute__((cold)) void log_write(const char *format, ...);

#define log_at(level, ...) (log_threshold >= (level) ? log_write(__VA_ARGS__) : (void)0)
#define log_warn(...) log_at(LOG_WARN, __VA_ARGS__)
#define log_info(...) log_at(LOG_INFO, __VA_ARGS__)
#define log_debug(...) log_at(LOG_DEBUG, __VA_ARGS__)

#endif
