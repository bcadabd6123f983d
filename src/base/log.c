#include "base/log.h"

#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

_Atomic log_level log_threshold = LOG_WARN;

void log_write(const char *format, ...)
{
    char raw[ERROR_TEXT_BYTES], line[ERROR_TEXT_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(raw, sizeof(raw), format, arguments);
    va_end(arguments);
    text_copy_printable(line, sizeof(line), raw);
    dprintf(STDERR_FILENO, "plait[%d]: %s\n", (int)getpid(), line);
}
